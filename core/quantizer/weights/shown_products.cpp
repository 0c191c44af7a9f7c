#include "core/quantizer/weights/shown_products.hpp"

#include <numeric>
#include <random>

namespace lamina::core::quantizer {
namespace {

// The extents of a view, with the channels left out.
Dims pixels_of(const lamina_view& view) {
  Dims pixels = Dims::of(view.extent, view.rank);
  pixels[1] = 1;
  return pixels;
}

Dims window_of(const lamina_convolution& product) {
  Dims window = Dims::filled(product.x->rank, 1);
  for (int axis = 2; axis < product.weights->rank; ++axis)
    window[axis] = product.weights->extent[axis];
  return window;
}

// Writes the real values under the window of one pixel of `y`, in the order [tap][channel].
void read_patch(const lamina_convolution& product, const Dims& pixel, float* into) {
  const lamina_view& x = *product.x;
  const lamina_quantization& q = x.quantization;
  const float scale = q.count > 0 ? q.scales[0] : 1;
  const auto zero = static_cast<float>(q.count > 0 && q.zero_points ? q.zero_points[0] : 0);
  for_each_index(window_of(product), [&](const Dims& tap) {
    int64_t offset = pixel[0] * x.stride[0];
    bool is_inside = true;
    for (int axis = 2; axis < x.rank; ++axis) {
      const int64_t index = pixel[axis] * std::max<int64_t>(product.stride[axis - 2], 1) +
                            tap[axis] * std::max<int64_t>(product.dilation[axis - 2], 1) -
                            x.pad_before[axis];
      is_inside &= index >= 0 && index < x.extent[axis];
      offset += index * x.stride[axis];
    }
    const auto copy = [&](const auto* values) {
      for (int64_t c = 0; c < x.extent[1]; ++c)
        *into++ =
            is_inside ? (static_cast<float>(values[offset + c * x.stride[1]]) - zero) * scale : 0;
    };
    switch (x.dtype) {
      case LAMINA_U8: return copy(static_cast<const uint8_t*>(x.data));
      case LAMINA_I16: return copy(static_cast<const int16_t*>(x.data));
      default: return copy(static_cast<const float*>(x.data));
    }
  });
}

// Calls visit(sample, product, pixel) for each patch that the next node shows for the weight.
template <class Visit>
void for_each_patch(const Stepper& stepper, int weight, const WeightLayout& layout,
                    const Visit& visit) {
  stepper.observe_next([&](int64_t sample, int shown, const lamina_convolution& product) {
    if (shown != weight || !has_layout(product, layout)) return;
    for_each_index(pixels_of(*product.y),
                   [&](const Dims& pixel) { visit(sample, product, pixel); });
  });
}

// A uniform sample of the patches that are offered to it, whose number is not known beforehand.
struct Reservoir {
  // Returns where the next patch goes, or null if it is not kept.
  float* place(int64_t capacity, int64_t length) {
    const int64_t row = offered++ < capacity ? offered - 1 : static_cast<int64_t>(bits()) % offered;
    if (row >= capacity) return nullptr;
    values.resize(std::min(offered, capacity) * length);
    return &values[row * length];
  }

  std::minstd_rand bits;
  int64_t offered = 0;
  std::vector<float> values;
};

}  // namespace

bool has_layout(const lamina_convolution& product, const WeightLayout& layout) {
  if (!product.x || !product.weights || !product.y) return false;
  const lamina_view& x = *product.x;
  return (x.dtype == LAMINA_F32 || x.dtype == LAMINA_U8 || x.dtype == LAMINA_I16) && x.data &&
         x.rank >= 2 && x.rank <= 2 + LAMINA_MAX_WINDOW_RANK && product.y->rank == x.rank &&
         (product.weights->rank == 2 || product.weights->rank == x.rank) &&
         product.y->extent[0] == x.extent[0] && x.extent[1] == layout.inputs * layout.groups &&
         window_of(product).product() == layout.taps();
}

std::optional<Patches> shown_patches(const Stepper& stepper, int weight, const WeightLayout& layout,
                                     int64_t most_rows) {
  const int64_t channels = layout.inputs * layout.groups, length = channels * layout.taps();
  const int64_t each = std::max<int64_t>(most_rows / stepper.sample_count(), 1);
  std::vector<Reservoir> samples(stepper.sample_count());
  for (size_t sample = 0; sample < samples.size(); ++sample) samples[sample].bits.seed(sample + 1);
  for_each_patch(stepper, weight, layout,
                 [&](int64_t sample, const lamina_convolution& product, const Dims& pixel) {
                   if (float* into = samples[sample].place(each, length))
                     read_patch(product, pixel, into);
                 });
  std::vector<float> all;
  for (Reservoir& sample : samples) {
    all.insert(all.end(), sample.values.begin(), sample.values.end());
    sample.values = {};
  }
  if (std::ssize(all) < 2 * length) return std::nullopt;
  std::vector<int64_t> positions(all.size() / channels);
  std::iota(positions.begin(), positions.end(), 0);
  return Patches({Value::of(Array::of({std::ssize(positions), channels}, all))}, 1, positions,
                 layout.taps());
}

std::vector<std::vector<double>> mean_patches(const Stepper& stepper, int weight,
                                              const WeightLayout& layout) {
  const int64_t channels = layout.inputs * layout.groups, taps = layout.taps();
  std::vector<std::vector<double>> means(stepper.sample_count());
  std::vector<int64_t> counts(means.size());
  std::vector patches(means.size(), std::vector<float>(channels * taps));
  for_each_patch(stepper, weight, layout,
                 [&](int64_t sample, const lamina_convolution& product, const Dims& pixel) {
                   const float* value = patches[sample].data();
                   read_patch(product, pixel, patches[sample].data());
                   means[sample].resize(channels * taps);
                   ++counts[sample];
                   for (int64_t tap = 0; tap < taps; ++tap) {
                     for (int64_t c = 0; c < channels; ++c)
                       means[sample][c * taps + tap] += *value++;
                   }
                 });
  for (size_t sample = 0; sample < means.size(); ++sample) {
    for (double& sum : means[sample]) sum /= static_cast<double>(counts[sample]);
  }
  return means;
}

}  // namespace lamina::core::quantizer
