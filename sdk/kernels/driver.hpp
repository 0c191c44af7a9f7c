// What the algorithms have in common. library.hpp has the design note.
#pragma once

#include <new>

#include "kernels/arena.hpp"
#include "kernels/micro/micro_kernels.hpp"

namespace lamina::kernels {

// The memory of the layer that is being prepared. It is zeroed, and is freed without destructors.
class HostMemory {
 public:
  explicit HostMemory(const lamina_host& host) : host_(host) {}

  int64_t cache_bytes() const { return host_.cache_bytes; }
  // Once this is set, take() and make() may have returned null, and the result must be dropped.
  bool is_exhausted() const { return is_exhausted_; }

  template <class T>
  T* take(int64_t count) {
    void* memory = host_.allocate(host_.context, count * int64_t{sizeof(T)});
    is_exhausted_ = is_exhausted_ || memory == nullptr;
    return static_cast<T*>(memory);
  }
  template <class T>
  T* make(const T& value) {
    static_assert(std::is_trivially_destructible_v<T>);
    T* memory = take<T>(1);
    return memory == nullptr ? nullptr : new (memory) T(value);
  }

 private:
  const lamina_host& host_;
  bool is_exhausted_ = false;
};

// The extents of a tile: those of y, and the input channels of each filter.
struct Extents {
  static Extents of(const Problem& problem) {
    return {problem.y.extent, problem.y.channels, problem.w.inputs};
  }

  PerAxis pixels;
  int64_t channels, inputs;
};

// One algorithm, set up for one convolution on one CPU.
class Driver {
 public:
  // Returns the scratch for tiles of up to these extents.
  virtual int64_t scratch_bytes(const Extents& extents) const = 0;
  // Computes a tile, which is not empty and whose output stage is_tunable(). To leave the tile to
  // the portable kernel, it returns false before writing any result.
  virtual bool run(const Problem& problem, Arena scratch) const = 0;

  int64_t channel_granule = 1, row_granule = 1;

 protected:
  ~Driver() = default;
};

// Each of these takes the whole operands, and returns null if they do not suit its algorithm. The
// first four pack constant weights once.
const Driver* make_sliding_depthwise(const Problem& whole, const MicroKernels& kernels,
                                     HostMemory& host);
const Driver* make_depthwise(const Problem& whole, const MicroKernels& kernels, HostMemory& host);
const Driver* make_winograd(const Problem& whole, const MicroKernels& kernels, HostMemory& host);
const Driver* make_gemm(const Problem& whole, const MicroKernels& kernels, HostMemory& host);
// This one packs in each call, for weights that are activations and for slices of a reduction.
const Driver* make_packing_gemm(const Problem& whole, const MicroKernels& kernels,
                                HostMemory& host);

// Tries the first four in their order.
const Driver* pack_constant_weights(const Problem& whole, const MicroKernels& kernels,
                                    HostMemory& host);
// Does that for each part of the weights that the tiles of a stored plan take.
const Driver* pack_for_planned_tiles(const lamina_convolution& whole, const lamina_shape& tile,
                                     const MicroKernels& kernels, HostMemory& host);

// A single pixel uses each weight once, so floats are multiplied where they lie, without scratch.
bool suits_gemv(const Problem& problem);
void run_gemv(const Problem& problem, const MicroKernels& kernels);

// Returns four bytes of padding, in the type in which a micro-kernel reads x.
uint32_t border_bits(const Problem& problem, DType dtype);
// Writes `count` elements of that padding.
void fill_with_border(const Problem& problem, DType dtype, uint8_t* to, int64_t count);
// Returns one pixel of padding in the type of x, which a micro-kernel may read like any other.
const uint8_t* make_border_pixel(const Problem& whole, HostMemory& host);

inline Series series(int64_t count, int64_t pitch) {
  return {static_cast<ptrdiff_t>(count), static_cast<ptrdiff_t>(pitch)};
}

// Cuts `total` into as few parts of at most `most` as possible, and returns the size that makes
// those parts about equal. The size is a multiple of `granule`, unless one part takes all.
inline int64_t even_part(int64_t total, int64_t most, int64_t granule = 1) {
  if (total <= most) return total;
  const int64_t granules = ceil_div(total, granule);
  return ceil_div(granules, ceil_div(granules, std::max<int64_t>(most / granule, 1))) * granule;
}

}  // namespace lamina::kernels
