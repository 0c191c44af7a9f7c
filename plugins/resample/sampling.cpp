#include "sampling.hpp"

#include <cmath>

#include "lamina/index_lists.hpp"

namespace lamina::resample {
namespace {

// A float holds every integer up to this one.
constexpr int64_t longest_axis = 1 << 24;

enum class Aspect { stretch, not_larger, not_smaller };

bool is_given(const Tensor& tensor) { return tensor && tensor.count() > 0; }

// Before opset 11 there was one way to sample.
AxisSampling style_of(const Node& node, bool is_old) {
  AxisSampling style;
  style.filter = filter_of(node, Filter::nearest);
  if (is_old) return style;
  style.rounding = choice(node, "nearest_mode",
                          {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil",
                           "litert_float", "litert_fixed_point"},
                          Rounding::prefer_floor);
  style.coordinates =
      choice(node, "coordinate_transformation_mode",
             {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
              "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"},
             Coordinates::half_pixel);
  style.antialias = node.attribute("antialias", false);
  style.excludes_outside = node.attribute("exclude_outside", false);
  style.cubic_a = node.attribute("cubic_coeff_a", -0.75F);
  return style;
}

void apply_scales(Sampling& sampling, const std::vector<float>& scales) {
  require(std::ssize(scales) == sampling.named.size(), "scales has ", scales.size(),
          " values, not ", sampling.named.size());
  for (int i = 0; i < sampling.named.size(); ++i) {
    AxisSampling& axis = sampling.axes[sampling.named[i]];
    require(scales[i] > 0 && scales[i] <= longest_axis, "scales holds ", scales[i]);
    if (scales[i] == 1) continue;
    axis.stretched = scales[i];
    axis.output = static_cast<int64_t>(static_cast<float>(axis.input) * scales[i]);
  }
}

void apply_sizes(Sampling& sampling, const IndexList& sizes, Aspect aspect) {
  require(std::ssize(sizes) == sampling.named.size(), "sizes has ", sizes.size(), " values, not ",
          sampling.named.size());
  double stretched = 0, unstretched = 0;
  for (int i = 0; i < sampling.named.size(); ++i) {
    AxisSampling& axis = sampling.axes[sampling.named[i]];
    require(sizes[i] >= 0 && sizes[i] <= longest_axis, "sizes holds ", sizes[i]);
    axis.output = sizes[i];
    if (axis.input == 0) continue;
    axis.stretched = static_cast<double>(sizes[i]);
    axis.unstretched = static_cast<double>(axis.input);
    const bool is_less = axis.stretched * unstretched < stretched * axis.unstretched;
    if (unstretched == 0 || is_less == (aspect == Aspect::not_larger)) {
      stretched = axis.stretched;
      unstretched = axis.unstretched;
    }
  }
  if (aspect == Aspect::stretch || unstretched == 0) return;
  for (const int64_t named : sampling.named) {
    AxisSampling& axis = sampling.axes[named];
    axis.stretched = stretched;
    axis.unstretched = unstretched;
    axis.output = std::llround(static_cast<double>(axis.input) * stretched / unstretched);
  }
}

void apply_roi(Sampling& sampling, const Tensor& roi) {
  require(roi.shape() == Dims{2 * int64_t{sampling.named.size()}}, "roi must have ",
          2 * sampling.named.size(), " values, but it is ", roi.shape());
  sampling.crops_at_run_time = !roi.is_constant();
  if (sampling.crops_at_run_time) {
    require(roi.dtype() == DType::f32, "roi must be float32 or a constant");
    return;
  }
  const std::vector<float> values = roi.floats();
  for (const float value : values) require(std::isfinite(value), "roi holds ", value);
  sampling.crop([&](int i) { return values[i]; });
}

}  // namespace

Sampling::Sampling(const Node& node) {
  const Tensor x = node.input(0);
  require(x.rank() > 0, "the input must have an axis");
  const bool is_old = node.opset() < 11 || node.is("Upsample");
  const AxisSampling style = style_of(node, is_old);
  filter = style.filter;
  extrapolation = node.attribute("extrapolation_value", 0.0F);
  named = distinct_axes(node.attribute("axes", IndexList{}), x.rank());
  if (named.empty()) named = Dims::iota(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    axes[axis] = style;
    axes[axis].input = axes[axis].output = x.dim(axis);
    require(x.dim(axis) <= longest_axis, "the input ", x.shape(), " has an axis beyond 2^24");
  }

  const Tensor scales = node.optional_input(is_old ? 1 : 2), sizes = node.optional_input(3);
  if (is_given(sizes)) {
    apply_sizes(*this, constant_indices(sizes),
                choice(node, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"},
                       Aspect::stretch));
  } else {
    require(is_given(scales) || node.has_attribute("scales"), "it needs scales or sizes");
    apply_scales(*this,
                 is_given(scales) ? scales.floats() : node.attribute<std::vector<float>>("scales"));
  }
  if (style.coordinates == Coordinates::tf_crop_and_resize && is_given(node.optional_input(1))) {
    apply_roi(*this, node.input(1));
  }

  for (int index = 0; index < x.rank(); ++index) {
    AxisSampling& axis = axes[index];
    require(axis.output <= longest_axis && (axis.input > 0 || axis.output == 0), "axis ", index,
            " of ", x.shape(), " cannot be resized to ", axis.output);
    if (is_old && axis.stretched < 1) axis.rounding = Rounding::ceil;
    axis.is_resized = axis.stretched != axis.unstretched || axis.crop_begin != 0 ||
                      axis.crop_end != 1 || (crops_at_run_time && contains(named, index));
    output.push_back(axis.output);
  }
  require_addressable(output);
}

double AxisSampling::centre(int64_t index) const {
  const auto i = static_cast<double>(index), in = static_cast<double>(input),
             out = static_cast<double>(output);
  // A scale such as 0.6 is slightly off as a float. Rounding the quotient to float restores the
  // value that was meant.
  const auto unscale = [&](double x) -> double {
    return unstretched == 1 ? static_cast<float>(x / stretched) : x * unstretched / stretched;
  };
  switch (coordinates) {
    case Coordinates::pytorch_half_pixel: return output > 1 ? unscale(i + 0.5) - 0.5 : 0;
    case Coordinates::half_pixel: return unscale(i + 0.5) - 0.5;
    case Coordinates::half_pixel_symmetric: return (in - 1) / 2 + unscale(i + 0.5 - out / 2);
    case Coordinates::align_corners: return output > 1 ? i * (in - 1) / (out - 1) : 0;
    case Coordinates::asymmetric: return unscale(i);
    case Coordinates::tf_half_pixel_for_nn: return unscale(i + 0.5);
    case Coordinates::tf_crop_and_resize: break;
  }
  if (output == 1) return (crop_begin + crop_end) * (in - 1) / 2;
  return static_cast<float>(crop_begin * (in - 1) +
                            i * (crop_end - crop_begin) * (in - 1) / (out - 1));
}

double AxisSampling::nearest(int64_t index, double at) const {
  switch (rounding) {
    case Rounding::prefer_floor: return std::ceil(at - 0.5);
    case Rounding::prefer_ceil: return std::floor(at + 0.5);
    case Rounding::floor: return std::floor(at);
    case Rounding::ceil: return std::ceil(at);
    case Rounding::litert_fixed_point:
      return static_cast<double>(index * ((input << 16) / output + 1) >> 16);
    case Rounding::litert_float: break;
  }
  const bool aligns = coordinates == Coordinates::align_corners;
  const int64_t corner = aligns && output > 1 ? 1 : 0;
  const float scale = static_cast<float>(input - corner) / static_cast<float>(output - corner);
  const float offset = coordinates == Coordinates::half_pixel ? 0.5F : 0;
  const float place = (static_cast<float>(index) + offset) * scale;
  return aligns ? std::round(place) : std::floor(place);
}

// Antialiasing widens the filter by as much as the axis shrinks.
double AxisSampling::narrowing() const {
  return antialias && output > 0 ? std::min(stretched / unstretched, 1.0) : 1;
}
double AxisSampling::radius() const { return (filter == Filter::cubic ? 2 : 1) / narrowing(); }

int64_t AxisSampling::max_taps() const {
  if (!is_resized || filter == Filter::nearest) return 1;
  return std::min(input, static_cast<int64_t>(std::ceil(2 * radius())) + (antialias ? 1 : 0));
}

Taps AxisSampling::taps(int64_t index, float* weights) const {
  const auto last = static_cast<double>(input - 1);
  double at = is_resized ? centre(index) : static_cast<double>(index);
  const bool is_outside =
      coordinates == Coordinates::tf_crop_and_resize && !(at >= 0 && at <= last);
  if (is_outside) at = at > 0 ? last : 0;
  const auto inside = [&](double i) { return static_cast<int32_t>(std::clamp(i, 0.0, last)); };
  if (!is_resized || filter == Filter::nearest) {
    if (weights != nullptr) *weights = 1;
    return {inside(is_resized ? nearest(index, at) : at), 1, is_outside};
  }

  const double narrow = narrowing(), reach = radius();
  const double low = std::floor(at - reach) + 1, high = std::ceil(at + reach) - 1;
  const Taps taps{inside(low), inside(high) - inside(low) + 1, is_outside};
  if (weights == nullptr) return taps;
  std::fill_n(weights, taps.count, 0.0F);
  double total = 0;
  for (auto i = static_cast<int64_t>(low); i <= static_cast<int64_t>(high); ++i) {
    if (excludes_outside && (i < 0 || i >= input)) continue;
    const double distance = std::abs(static_cast<double>(i) - at) * narrow;
    const double weight = filter == Filter::cubic ? cubic_weight(distance, cubic_a) : 1 - distance;
    weights[inside(static_cast<double>(i)) - taps.first] += static_cast<float>(weight);
    total += weight;
  }
  if ((antialias || excludes_outside) && total != 0) {
    for (int32_t i = 0; i < taps.count; ++i) weights[i] = static_cast<float>(weights[i] / total);
  }
  return taps;
}

// The centres are monotonic, rising or, in a crop that flips, falling. So the first and the last
// index bound the range.
Range AxisSampling::reach(Range indices) const {
  const Taps a = taps(indices.begin, nullptr), b = taps(indices.end - 1, nullptr);
  return {std::min(a.first, b.first), std::max(a.first + a.count, b.first + b.count)};
}

int64_t AxisSampling::max_reach(int64_t count) const {
  if (!is_resized || output < 2) return is_resized ? max_taps() : count;
  const double step = std::abs(centre(output - 1) - centre(0)) / static_cast<double>(output - 1);
  // The margin covers centres that were rounded to float, or whose step was rounded up.
  const double drift = rounding == Rounding::litert_fixed_point ? 0x1p-16 : 0;
  const double span =
      (step + drift) * static_cast<double>(count) + static_cast<double>(max_taps()) + 4;
  return span < static_cast<double>(input) ? static_cast<int64_t>(span) : input;
}

}  // namespace lamina::resample
