// Compile-time checks of a layer's members. The wrapper finds hooks by name, so without these it
// would pass over one that is private or misspelt, and answer a wrong signature with pages of
// template errors. Each mistake gives one static_assert, and the layer is then left out.
//
// A new hook needs one LAMINA_HOOK line and its name in HookNames.
#pragma once

#include <type_traits>

#include "lamina/detail/adapter.hpp"

namespace lamina::detail {

// In a class that derives from both a layer and this struct, a name that both have is ambiguous,
// whether or not the layer's member is public. Nothing else reveals a private member.
struct HookNames {
  int shape, run, run_int8, run_int16, quantization, constants, dataflow, scratch, kept, traits,
      prepare, cost, examples, service, f32, int8, int16;
};
template <class L>
struct WithHookNames : L, HookNames {};
template <class L>
using NameProbe = std::conditional_t<std::is_final_v<L>, HookNames, WithHookNames<L>>;

// An lvalue of type T, for expressions that are never evaluated.
template <class T>
T& some();

// Whether a member function is a kernel. It may be that of a base class.
template <class Member>
inline constexpr bool takes_tile = false;
template <class Function, class Owner>
inline constexpr bool takes_tile<Function Owner::*> =
    std::is_invocable_v<Function Owner::*, const Owner&, const Tile&>;

// The macros are about the type L. Each check ends in `else`, so that only the first to fail
// speaks.
#define LAMINA_HAS(name) \
  (                      \
      requires { &L::name; } || !requires { &NameProbe<L>::name; })
#define LAMINA_EXPECT(condition, message) \
  if constexpr (!(condition)) {           \
    static_assert(condition, message);    \
    return false;                         \
  } else

// A hook that the layer has must be public, not overloaded, and callable with those arguments.
#define LAMINA_HOOK(name, signature, ...)                                                      \
  LAMINA_EXPECT(!LAMINA_HAS(name) || (                                                         \
                                         requires { &L::name; } && requires { __VA_ARGS__; }), \
                "this hook must be public, and be declared once, as: " signature)

// A public member that would do as a hook, under a name that is nearly the hook's.
#define LAMINA_MISSPELT(wrong, right, ...)                              \
  LAMINA_EXPECT(                                                        \
      LAMINA_HAS(right) || !requires { some<L>().wrong(__VA_ARGS__); }, \
      "Lamina never calls `" #wrong "`: the hook is named `" #right "`")

// A setting must be a public, static member.
#define LAMINA_SETTING(name, declaration, ...)                                                \
  LAMINA_EXPECT(                                                                              \
      !LAMINA_HAS(name) || (                                                                  \
                               requires { __VA_ARGS__; } &&                                   \
                               requires { requires std::is_pointer_v<decltype(&L::name)>; }), \
      "this member must be public, and be declared as: " declaration)

// clang-format off
template <class L>
constexpr bool has_identity() {
  LAMINA_EXPECT((requires { Id(L::id); }),
                "a layer needs a public `static constexpr Id id{domain, type}`, and a rewrite an `anchor`")
  LAMINA_EXPECT((std::is_constructible_v<L, const Node&> || std::is_default_constructible_v<L>),
                "a layer needs a public constructor that takes `const Node&`")
  LAMINA_SETTING(examples, "static constexpr const char* examples[]", std::size(L::examples))
  LAMINA_EXPECT(LAMINA_HAS(examples) || !requires { L::example; },
                "Lamina never reads `example`: the member is named `examples`")
  LAMINA_SETTING(f32, "static constexpr Kernel f32", Kernel(L::f32))
  // A hook that took Traits, Roles or Dataflow by value would fill in a copy.
  LAMINA_HOOK(traits, "void traits(Traits&) const", some<const L>().traits(some<Traits>());
              requires !requires { some<const L>().traits(std::declval<Traits>()); })
  return true;
}

template <class L>
constexpr bool has_sound_hooks() {
  LAMINA_HOOK(shape, "void shape(Shapes&) const", some<const L>().shape(some<Shapes>()))
  LAMINA_HOOK(run, "void run(const Tile&) const", requires takes_tile<decltype(&L::run)>)
  LAMINA_HOOK(run_int8, "void run_int8(const Tile&) const", requires takes_tile<decltype(&L::run_int8)>)
  LAMINA_HOOK(run_int16, "void run_int16(const Tile&) const", requires takes_tile<decltype(&L::run_int16)>)
  LAMINA_HOOK(quantization, "void quantization(Roles&) const", some<const L>().quantization(some<Roles>());
              requires !requires { some<const L>().quantization(std::declval<Roles>()); })
  LAMINA_HOOK(constants, "void constants(const Node& quantized, Constants&) const",
              some<const L>().constants(Node(), some<Constants>()))
  LAMINA_HOOK(dataflow, "void dataflow(Dataflow&) const", some<const L>().dataflow(some<Dataflow>());
              requires !requires { some<const L>().dataflow(std::declval<Dataflow>()); })
  LAMINA_HOOK(scratch, "void scratch(Scratch&) const", some<const L>().scratch(some<Scratch>()))
  LAMINA_HOOK(kept, "void kept(Kept&) const", some<const L>().kept(some<Kept>()))
  LAMINA_HOOK(prepare, "void prepare(Host&)", some<L>().prepare(some<Host>()))
  LAMINA_HOOK(cost, "Cost cost(int pass, const Dims& extents) const",
              requires std::is_convertible_v<decltype(some<const L>().cost(0, Dims())), Cost>)
  // Private helpers often have the next two names. Lamina says so if it needs the hook and finds none.
  LAMINA_EXPECT(!requires { &L::range; } || requires { Range(some<const L>().range(some<const RangeQuery>())); },
                "this hook must be declared as: Range range(const RangeQuery&) const")
  LAMINA_EXPECT((!requires { &L::merge; } || requires { some<const L>().merge(0, some<void*>(), some<const void*>(), 0); }),
                "this hook must be declared as: void merge(int pass, void* into, const void* from, int64_t points) const")
  LAMINA_SETTING(int8, "static constexpr Kernel int8", Kernel(L::int8))
  LAMINA_SETTING(int16, "static constexpr Kernel int16", Kernel(L::int16))
  LAMINA_SETTING(service, "static constexpr Service service", static_cast<int32_t>(L::service))
  return true;
}

template <class L>
constexpr bool has_no_misspelt_hook() {
  LAMINA_MISSPELT(run_i8, run_int8, some<const Tile>())
  LAMINA_MISSPELT(run_u8, run_int8, some<const Tile>())
  LAMINA_MISSPELT(run_s8, run_int8, some<const Tile>())
  LAMINA_MISSPELT(run_uint8, run_int8, some<const Tile>())
  LAMINA_MISSPELT(run_int_8, run_int8, some<const Tile>())
  LAMINA_MISSPELT(runInt8, run_int8, some<const Tile>())
  LAMINA_MISSPELT(run_quantized, run_int8, some<const Tile>())
  LAMINA_MISSPELT(run_i16, run_int16, some<const Tile>())
  LAMINA_MISSPELT(run_s16, run_int16, some<const Tile>())
  LAMINA_MISSPELT(run_uint16, run_int16, some<const Tile>())
  LAMINA_MISSPELT(run_int_16, run_int16, some<const Tile>())
  LAMINA_MISSPELT(runInt16, run_int16, some<const Tile>())
  LAMINA_MISSPELT(quantisation, quantization, some<Roles>())
  LAMINA_MISSPELT(quantize, quantization, some<Roles>())
  LAMINA_MISSPELT(roles, quantization, some<Roles>())
  LAMINA_MISSPELT(constant, constants, Node(), some<Constants>())
  LAMINA_MISSPELT(data_flow, dataflow, some<Dataflow>())
  LAMINA_MISSPELT(dataFlow, dataflow, some<Dataflow>())
  LAMINA_MISSPELT(flow, dataflow, some<Dataflow>())
  LAMINA_MISSPELT(trait, traits, some<Traits>())
  LAMINA_MISSPELT(keep, kept, some<Kept>())
  LAMINA_MISSPELT(costs, cost, 0, Dims())
  return true;
}

template <class L>
constexpr bool is_sound_layer() {
  if constexpr (!has_identity<L>()) return false;
  else if constexpr (!has_sound_hooks<L>()) return false;
  else
  LAMINA_EXPECT(LAMINA_HAS(shape), "a layer needs the hook: void shape(Shapes&) const")
  LAMINA_EXPECT(LAMINA_HAS(run), "a layer needs the hook: void run(const Tile&) const")
  return has_no_misspelt_hook<L>();
}

template <class L>
constexpr bool is_sound_pointwise() {
  LAMINA_EXPECT((std::is_invocable_r_v<float, const L&, float>),
                "a pointwise layer needs the public member: float operator()(float) const")
  return has_identity<L>();
}

template <class L>
constexpr bool is_sound_rewrite() {
  LAMINA_EXPECT((requires { std::string_view(L::name); }),
                "a rewrite needs a public `static constexpr const char* name`")
  LAMINA_EXPECT((requires { static_cast<bool>(L::apply(Node(), some<Editor>())); }),
                "a rewrite needs the public member: static bool apply(const Node&, Editor&)")
  LAMINA_SETTING(examples, "static constexpr const char* examples[]", std::size(L::examples))
  return true;
}
// clang-format on

#undef LAMINA_HAS
#undef LAMINA_EXPECT
#undef LAMINA_HOOK
#undef LAMINA_MISSPELT
#undef LAMINA_SETTING

}  // namespace lamina::detail
