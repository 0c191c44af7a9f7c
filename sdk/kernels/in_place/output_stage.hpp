// Turns the sums of a block into results. The micro-kernels take the usual cases, and a loop that
// follows the definition word for word takes the rest.
#pragma once

#include "kernels/in_place/micro_kernels.hpp"
#include "kernels/in_place/plane.hpp"

namespace lamina::kernels::in_place {

// Returns a bound on the magnitude of a sum of 8-bit products, without its bias.
[[gnu::noinline]] inline int64_t largest_sum_of_bytes(const Problem& problem) {
  const bool is_centred = problem.w.dtype == DType::i8 && !has_zero_points(problem.w);
  return problem.w.inputs * problem.w.taps() * UINT8_MAX * (is_centred ? 128 : UINT8_MAX);
}

template <class X>
class OutputStage {
  using Sum = typename Sums<X>::Sum;
  static constexpr bool is_quantized = std::is_integral_v<X>;

 public:
  explicit OutputStage(const Problem& problem)
      : problem_(problem),
        y_(problem.y),
        carried_(problem.carried),
        residual_(problem.residual),
        stage_{&problem.epilogue,
               Rounding(problem.epilogue.grid),
               Rounding(problem.epilogue.sum_grid),
               problem.y.dtype,
               static_cast<bool>(problem.residual),
               multipliers_},
        largest_bias_(
            sizeof(X) == 1 ? static_cast<int32_t>(INT32_MAX - largest_sum_of_bytes(problem)) : 0) {}

  void take_channels(ptrdiff_t first, ptrdiff_t count) {
    const Problem& problem = problem_;
    const Epilogue& epilogue = problem.epilogue;
    first_ = first;
    stage_.channels = count;
    if (epilogue.table != nullptr) stage_.table = epilogue.table + first * epilogue.table_pitch;
    if (!is_quantized || problem.stores_sums()) return;
    if (problem.w.quantization.count == 1) {
      std::fill_n(multipliers_, count, problem.multiplier(0));
      return;
    }
    const float* scales = problem.w.quantization.scales + first;
    const float x_scale = problem.x_scale, y_scale = problem.y_scale, alpha = problem.alpha;
#pragma GCC unroll 1
    for (ptrdiff_t c = 0; c < count; ++c)
      multipliers_[c] = lamina_multiplier(x_scale, scales[c], y_scale) * alpha;
  }

  void take_plane(const PerAxis& plane) {
    y_.move_to(problem_.y, plane, first_);
    if (problem_.carried) carried_.move_to(problem_.carried, plane, first_);
    if (problem_.residual) residual_.move_to(problem_.residual, plane, first_);
  }

  // The order in which floats are added matters, so their sums must begin with what was carried.
  // This sets them so, and tells whether it did.
  bool resume(const Block& block, Sums<X>& sums) const {
    if (is_quantized || !problem_.carried) return false;
    for (int p = 0; p < block.count; ++p) {
      for (ptrdiff_t c = 0; c < stage_.channels; ++c)
        sums.of(p)[c] = carried_.template element<Sum>(block.pixels[p], c);
    }
    return true;
  }

  // Finishes a block whose first pixel is padding, and keeps the offsets which that pixel gives.
  [[gnu::noinline]] void finish_with_offsets(const Block& block, Sums<X>& sums) {
    const Problem& problem = problem_;
    const ptrdiff_t channels = stage_.channels;
    has_bias_in_sums_ = load_bias(sums.offsets);
    for (ptrdiff_t c = 0; c < channels; ++c) {
      sums.offsets[c] -= sums.of(0)[c];
      for (int p = 1; p < block_pixels; ++p) sums.of(p)[c] += sums.offsets[c];
    }
    const bool suits_vectors = has_bias_in_sums_ && !problem.stores_sums() && !problem.carried &&
                               problem.y.has_adjacent_channels() &&
                               problem.residual.has_adjacent_channels() &&
                               problem.epilogue.table_pitch >= 0;
    const bool is_plain = sizeof(X) == 1 && problem.y.dtype == DType::u8 && !problem.residual &&
                          stage_.table == nullptr && stage_.channels % 4 == 0;
    path_ = !suits_vectors ? Path::definition : is_plain ? Path::plain : Path::vectors;
    finish_pixels(block.pixels + 1, block.count - 1, sums.of(1));
  }

  [[gnu::always_inline]] void finish(const Block& block, const Sums<X>& sums) const {
    const Pixel* pixels = block.pixels;
    if constexpr (sizeof(X) == 1) {
      if (path_ == Path::plain && block.count == block_pixels) {
        uint8_t* const results[] = {y_.at(pixels[0]), y_.at(pixels[1]), y_.at(pixels[2])};
        return requantize_block(sums.of(0), stage_, results);
      }
    }
    finish_pixels(pixels, block.count, sums.of(0));
  }

 private:
  enum class Path { plain, vectors, definition };

  // The current channels and plane of an operand that has the extents of y.
  struct Result {
    explicit Result(const Image& image)
        : row_stride(static_cast<ptrdiff_t>(image.stride[height])),
          column_stride(static_cast<ptrdiff_t>(image.stride[width])),
          channel_stride(static_cast<ptrdiff_t>(image.channel_stride)) {}
    void move_to(const Image& image, const PerAxis& plane, ptrdiff_t channel) {
      data = image.data + plane[batch] * image.stride[batch] + plane[depth] * image.stride[depth] +
             channel * channel_stride;
    }
    uint8_t* at(const Pixel& pixel) const {
      return data + pixel.row * row_stride + pixel.column * column_stride;
    }
    template <class T>
    T& element(const Pixel& pixel, ptrdiff_t channel) const {
      return *reinterpret_cast<T*>(at(pixel) + channel * channel_stride);
    }

    uint8_t* data = nullptr;
    ptrdiff_t row_stride, column_stride, channel_stride;
  };

  [[gnu::noinline]] void finish_pixels(const Pixel* pixels, int count, const Sum* sums) const {
    if (path_ != Path::definition) {
      Destinations to;
      to.count = count;
#pragma GCC unroll 1
      for (int p = 0; p < count; ++p) {
        to.results[p] = y_.at(pixels[p]);
        to.residuals[p] = residual_.at(pixels[p]);  // Without a residual, the strides are zero.
      }
      if (requantize(sums, stage_, to)) return;
    }
    for (int p = 0; p < count; ++p)
      finish_by_definition(pixels[p], sums + p * Sums<X>::most_channels);
  }

  // Writes the biases over the zeros in `to`. If one could make a sum leave its type, as that of a
  // dead channel can, this leaves the zeros and returns false.
  bool load_bias(Sum* to) const {
    const lamina_view* bias = problem_.bias;
    if (bias == nullptr) return true;
    if constexpr (sizeof(X) == 1) {
      if (bias->dtype != LAMINA_I32 || (bias->stride[0] != 1 && stage_.channels > 1)) return false;
      const int32_t* values = static_cast<const int32_t*>(bias->data) + first_ * bias->stride[0];
      int32_t largest = 0;
      for (ptrdiff_t c = 0; c < stage_.channels; ++c)
        largest = std::max(largest, values[c] ^ (values[c] >> 31));
      if (largest > largest_bias_) return false;
      for (ptrdiff_t c = 0; c < stage_.channels; ++c) to[c] = static_cast<Sum>(values[c]);
    } else {
      for (ptrdiff_t c = 0; c < stage_.channels; ++c)
        to[c] = static_cast<Sum>(problem_.integer_bias(first_ + c));
    }
    return true;
  }

  void finish_by_definition(const Pixel& pixel, const float* sums) const {
    const Epilogue& epilogue = problem_.epilogue;
    for (ptrdiff_t c = 0; c < stage_.channels; ++c) {
      float result = epilogue.clamp((sums[c] + problem_.float_bias(first_ + c)) * problem_.alpha);
      if (problem_.residual)
        result = epilogue.add(result, residual_.template element<float>(pixel, c));
      y_.template element<float>(pixel, c) = result;
    }
  }

  template <std::unsigned_integral Partial>
  [[gnu::noinline]] void finish_by_definition(const Pixel& pixel, const Partial* sums) const {
    const DType carried = problem_.carried.dtype;
#pragma GCC unroll 1
    for (ptrdiff_t c = 0; c < stage_.channels; ++c) {
      auto sum = static_cast<uint64_t>(static_cast<std::make_signed_t<Partial>>(sums[c]));
      if (!has_bias_in_sums_) sum += problem_.integer_bias(first_ + c);
      if (carried == DType::i32) sum += carried_.template element<int32_t>(pixel, c);
      if (carried == DType::i64) sum += carried_.template element<int64_t>(pixel, c);
      const auto total = static_cast<int64_t>(sum);
      switch (stage_.dtype) {
        case DType::i32:
          y_.template element<int32_t>(pixel, c) = static_cast<int32_t>(total);
          break;
        case DType::i64: y_.template element<int64_t>(pixel, c) = total; break;
        case DType::u8: store<uint8_t>(pixel, c, rounded(total, c)); break;
        default: store<int16_t>(pixel, c, rounded(total, c));
      }
    }
  }

  int32_t rounded(int64_t sum, ptrdiff_t channel) const {
    // These cores convert 64 bits in software.
    const auto narrow = static_cast<int32_t>(sum);
    const float real = narrow == sum ? static_cast<float>(narrow) : static_cast<float>(sum);
    return lamina_round(real * multipliers_[channel], problem_.epilogue.grid);
  }

  template <class Y>
  void store(const Pixel& pixel, ptrdiff_t channel, int32_t q) const {
    const Epilogue& epilogue = problem_.epilogue;
    if (stage_.table != nullptr) q = stage_.table[channel * epilogue.table_pitch + (q & 255)];
    auto result = static_cast<Y>(q);
    if (problem_.residual)
      result = epilogue.add(result, residual_.template element<Y>(pixel, channel));
    y_.template element<Y>(pixel, channel) = result;
  }

  const Problem& problem_;
  Result y_, carried_, residual_;
  ptrdiff_t first_ = 0;
  Requantization stage_;
  int32_t largest_bias_;
  Path path_ = Path::definition;
  bool has_bias_in_sums_ = false;
  alignas(16) float multipliers_[Sums<X>::most_channels];
};

}  // namespace lamina::kernels::in_place
