// What the micro-kernels need beyond the public vectors-inl.hpp: loads and stores at untyped
// addresses, and a hold on the compiler.
#if defined(LAMINA_MICRO_OPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_MICRO_OPS_INL
#undef LAMINA_MICRO_OPS_INL
#else
#define LAMINA_MICRO_OPS_INL
#endif

#include <cstring>

#include "kernels/micro/micro_kernels.hpp"
#include "lamina/kernels/byte_table-inl.hpp"
#include "lamina/kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {

using namespace lamina::HWY_NAMESPACE;

template <class T>
using Vector = hn::Vec<hn::ScalableTag<T>>;

constexpr hn::ScalableTag<float> f32;
constexpr hn::ScalableTag<int32_t> i32;
constexpr hn::ScalableTag<int16_t> i16;
constexpr hn::ScalableTag<uint8_t> u8;

constexpr int vector_bytes = sizeof(Ints);
// NR, counted in vectors.
constexpr int panel_vectors = lanes == 4 ? 4 : 2;

template <class T>
HWY_INLINE Vector<T> load(const void* from) {
  return hn::BitCast(hn::ScalableTag<T>(), hn::LoadU(u8, static_cast<const uint8_t*>(from)));
}

template <class V>
HWY_INLINE void store(void* to, V vector) {
  hn::StoreU(hn::BitCast(u8, vector), u8, static_cast<uint8_t*>(to));
}

// Repeats 32 bits through a vector of T.
template <class T>
HWY_INLINE Vector<T> repeated(const void* word) {
  int32_t bits;
  std::memcpy(&bits, word, sizeof bits);
  return hn::BitCast(hn::ScalableTag<T>(), hn::Set(i32, bits));
}

// Loads as many values of type From as a vector of To has lanes.
template <class To, class From>
HWY_INLINE Vector<To> load_widened(const void* from) {
  const hn::ScalableTag<To> wide;
  const hn::Rebind<From, decltype(wide)> narrow;
  const hn::Repartition<uint8_t, decltype(narrow)> bytes;
  return hn::PromoteTo(wide,
                       hn::BitCast(narrow, hn::LoadU(bytes, static_cast<const uint8_t*>(from))));
}

// Forces the compiler to compute the value at this point. Left alone, GCC either regroups chains of
// operations until it runs out of registers, or finishes one chain before it starts the next, which
// leaves the CPU waiting. Like all assembly here, it works on a copy, because an array whose
// element is an output of assembly may stay in memory.
template <class V>
HWY_INLINE void settle(V& vector) {
  auto raw = vector.raw;
#if HWY_ARCH_X86
  asm volatile("" : "+v"(raw));
#else
  asm volatile("" : "+w"(raw));
#endif
  vector.raw = raw;
}

// Loads N neighbouring vectors. On Arm one instruction for four is the cheapest way.
template <class T, int N>
HWY_INLINE void load_all(const void* from, Vector<T> (&vectors)[N]) {
  const auto* bytes = static_cast<const uint8_t*>(from);
#if HWY_ARCH_ARM_A64
  if constexpr (N == 4) {
    const uint8x16x4_t four = vld1q_u8_x4(bytes);
    LAMINA_EACH(i, N) vectors[i] = hn::BitCast(hn::ScalableTag<T>(), Bytes(four.val[i]));
    return;
  }
#endif
  LAMINA_EACH(i, N) vectors[i] = load<T>(bytes + i * vector_bytes);
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
