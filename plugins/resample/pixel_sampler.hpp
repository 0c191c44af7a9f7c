// Blends pixels whose places depend on data, for the channels of one tile. The image is input 0,
// which stays in external memory: a device fetches the pixels of a sample as a list.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "lamina/plugin.hpp"

namespace lamina::resample {

// The pixels that a sample blends along one spatial axis. All lie inside the image.
struct AxisTaps {
  int count = 0;
  std::array<int64_t, 4> index{};
  std::array<float, 4> weight{};

  void add(int64_t at, float share) {
    index[count] = at;
    weight[count++] = share;
  }
};

inline void require_image(const Node& node) {
  const Tensor x = node.input(0);
  require(node.is_quantized() || x.dtype() == DType::f32, "the input must be float32, not ",
          x.dtype());
  for (int axis = 2; axis < x.rank(); ++axis) {
    require(x.dim(axis) > 0 && x.dim(axis) <= 1 << 24, "the input ", x.shape(),
            " must have from 1 to 2^24 pixels along each axis");
  }
}

// Asks for the scratch that PixelSampler needs for samples of up to `taps` pixels. Axis 1 of the
// iteration space must be the channels.
inline void reserve_samples(Scratch& scratch, const Tensor& image, int64_t taps) {
  scratch.add<std::byte>(taps * scratch.extent(1) * size_of(image.dtype()));
  scratch.add<float>(scratch.extent(1));
}

template <class T>
class PixelSampler {
 public:
  explicit PixelSampler(const Tile& tile)
      : tile_(tile),
        image_(tile.input<T>()),
        y_(tile.output<T>()),
        channels_(tile.extent(1)),
        totals_(tile.scratch<float>(1)) {
    if constexpr (std::is_integral_v<T>) zero_ = static_cast<float>(image_.zero_point());
  }

  void start(float total) const { std::fill_n(totals_, channels_, total); }

  // For each pixel and channel: total = fold(total, weight * value).
  template <class Fold>
  void sample(int64_t batch, const AxisTaps* axes, Fold fold) const {
    const bool is_direct = image_.data() != nullptr;
    T* fetched = is_direct ? nullptr : fetch(batch, axes);
    const int64_t stride = is_direct ? image_.stride(1) : 1;
    for_each_pixel(batch, axes, [&](const Dims& at, float weight) {
      const T* pixel = is_direct ? &image_(at) : std::exchange(fetched, fetched + channels_);
      float* __restrict totals = totals_;
      for (int64_t c = 0; c < channels_; ++c) {
        totals[c] = fold(totals[c], weight * (static_cast<float>(pixel[c * stride]) - zero_));
      }
    });
  }

  // Writes each channel's result(total) at a place of the output.
  template <class Result>
  void finish(const Dims& at, Result result) const {
    const Row<T> y{&y_(at), y_.stride(1)};
    if constexpr (std::is_integral_v<T>) {
      const Grid<T> grid(y_);
      for (int64_t c = 0; c < channels_; ++c) y[c] = grid.round(result(totals_[c]));
    } else {
      for (int64_t c = 0; c < channels_; ++c) y[c] = result(totals_[c]);
    }
  }

 private:
  template <class Visit>
  void for_each_pixel(int64_t batch, const AxisTaps* axes, Visit visit) const {
    Dims counts, at = Dims::filled(image_.rank(), batch);
    at[1] = tile_.begin(1);
    for (int axis = 2; axis < at.size(); ++axis) counts.push_back(axes[axis - 2].count);
    for_each_index(counts, [&](const Dims& tap) {
      float weight = 1;
      for (int axis = 0; axis < tap.size(); ++axis) {
        at[axis + 2] = axes[axis].index[tap[axis]];
        weight *= axes[axis].weight[tap[axis]];
      }
      visit(at, weight);
    });
  }

  T* fetch(int64_t batch, const AxisTaps* axes) const {
    T *const first = tile_.scratch<T>(0), *next = first;
    const int spatial = image_.rank() - 2;
    Dims begin = Dims::filled(image_.rank(), 0), extent = Dims::filled(image_.rank(), 1);
    begin[0] = batch;
    begin[1] = tile_.begin(1);
    extent[1] = channels_;
    // One list holds a bicubic sample of an image. A larger sample takes several.
    std::array<int32_t, 32> offsets;
    size_t length = 0;
    const auto fetch_listed = [&] {
      const Boxes pixels = Boxes(begin, extent).along(2, {offsets.data(), length}, spatial);
      const int64_t count = static_cast<int64_t>(std::exchange(length, 0)) / spatial;
      return tile_.fetch(DmaOperand::input(0), pixels,
                         std::exchange(next, next + count * channels_));
    };
    for_each_pixel(batch, axes, [&](const Dims& at, float) {
      if (length + spatial > offsets.size()) fetch_listed();
      for (int axis = 2; axis < at.size(); ++axis)
        offsets[length++] = static_cast<int32_t>(at[axis]);
    });
    tile_.wait(fetch_listed());
    return first;
  }

  const Tile& tile_;
  View<const T> image_;
  View<T> y_;
  int64_t channels_;
  float* totals_;
  float zero_ = 0;
};

}  // namespace lamina::resample
