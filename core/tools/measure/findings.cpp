#include "core/tools/measure/findings.hpp"

#include <algorithm>
#include <cmath>

#include "core/io/tensors.hpp"

namespace lamina::core {
namespace {

constexpr int64_t row_values = 6;

// For each of an image's pixels along one axis, the cell of the map that covers its centre, or -1.
// `fits` lead from the network's `network` pixels to the image, and the map has `cells` of them.
std::vector<int64_t> cells_under(int64_t pixels, const std::vector<ImageFit>& fits,
                                 AxisFit ImageFit::*axis, int64_t network, int64_t cells) {
  std::vector<int64_t> found;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    double place = static_cast<double>(pixel) + 0.5;
    for (auto fit = fits.rbegin(); fit != fits.rend(); ++fit) {
      const auto& [begin, size, resized, offset] = *fit.*axis;
      const double share = (place - static_cast<double>(begin)) / static_cast<double>(size);
      place = share >= 0 && share < 1
                  ? share * static_cast<double>(resized) + static_cast<double>(offset)
                  : NAN;
    }
    const double cell = place * static_cast<double>(cells) / static_cast<double>(network);
    found.push_back(cell >= 0 && cell < static_cast<double>(cells) ? static_cast<int64_t>(cell)
                                                                   : -1);
  }
  return found;
}

}  // namespace

double overlap_of(const Corners4& a, const Corners4& b, bool over_first) {
  const auto area = [](const Corners4& box) {
    return (0.0 + box[2] - box[0]) * (0.0 + box[3] - box[1]);
  };
  const Corners4 both{std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]),
                      std::min(a[3], b[3])};
  if (!(both[2] > both[0] && both[3] > both[1])) return 0;
  return area(both) / (over_first ? area(a) : area(a) + area(b) - area(both));
}

FindingReader::FindingReader(const Artifact& artifact)
    : notes_(TaskNotes::read(artifact.metadata)) {
  const Graph& graph = artifact.graph;
  const bool has_ends = !graph.inputs.empty() && !graph.outputs.empty();
  if (has_ends) input_ = input_specs(graph)[0];
  const Tensor output = has_ends ? graph[graph.outputs[0].tensor] : Tensor{};
  check(!detects() || (output.dtype == DType::f32 && output.shape.size() == 2 &&
                       output.shape[1] == row_values && image_shape(input_)),
        "the artifact is marked as a detector's, but has no image or no list of detections");
  if (detects() || !takes_images(input_) || output.bound) return;

  quantization_ = output.quantization;
  const bool is_real = output.dtype == DType::f32 || output.dtype == DType::f64 || quantization_;
  map_ = as_map_of(output.shape, fitted_shape(input_));
  if (map_ && !is_real && map_->channels > 1) map_.reset();
  holds_scores_ = map_ && is_real;
  if (holds_scores_) notes_.end_class = std::max<int64_t>(map_->channels, 2);
}

bool FindingReader::has_classes() const {
  return map_ && (!holds_scores_ || (map_->channels != 1 && map_->channels != 3));
}

std::vector<int32_t> FindingReader::best_classes(const Array& output, int64_t in_batch) const {
  const int64_t pixels = map_->height * map_->width, channels = map_->channels;
  if (!holds_scores_) {
    const std::vector<int32_t> all = output.to_vector<int32_t>();
    return {all.begin() + in_batch * pixels, all.begin() + (in_batch + 1) * pixels};
  }
  const Array reals = dequantized(output, quantization_).cast(DType::f32);
  const std::span<const float> scores =
      reals.values<float>().subspan(in_batch * pixels * channels, pixels * channels);
  std::vector<int32_t> best(pixels);
  if (channels == 1) {
    // A single score is the probability of class 1, or its logit.
    const bool are_logits =
        std::any_of(scores.begin(), scores.end(), [](float x) { return x < 0; });
    for (int64_t i = 0; i < pixels; ++i) best[i] = scores[i] > (are_logits ? 0 : 0.5F) ? 1 : 0;
    return best;
  }
  const int64_t pixel_step = map_->channels_last ? channels : 1,
                step = map_->channels_last ? 1 : pixels;
  for (int64_t i = 0; i < pixels; ++i) {
    const float* own = &scores[i * pixel_step];
    for (int32_t c = 1; c < channels; ++c) {
      if (own[c * step] > own[best[i] * step]) best[i] = c;
    }
  }
  return best;
}

Findings FindingReader::read(const Array& output, int64_t in_batch, FileSize file) const {
  const ImageShape own = *image_shape(input_);
  Findings found{file.height > 0 ? file.height : own.height,
                 file.width > 0 ? file.width : own.width};
  if (detects()) {
    const std::span<const float> values = output.values<float>();
    for (size_t first = 0; first < values.size(); first += row_values) {
      const float* row = &values[first];
      Detection& each = found.detections.emplace_back(
          Detection{{row[0], row[1], row[2], row[3]}, row[4], std::llround(row[5])});
      if (takes_images(input_)) map_box_to_image(input_, file.height, file.width, each.box.data());
    }
    return found;
  }
  const std::vector<int32_t> best = best_classes(output, in_batch);
  const std::vector<ImageFit> fits = fits_of_image(input_, file.height, file.width);
  const ImageShape network = fitted_shape(input_);
  const std::vector<int64_t> columns =
      cells_under(found.width, fits, &ImageFit::columns, network.width, map_->width);
  found.classes.reserve(found.height * found.width);
  for (const int64_t row :
       cells_under(found.height, fits, &ImageFit::rows, network.height, map_->height)) {
    for (const int64_t column : columns)
      found.classes.push_back(row < 0 || column < 0 ? Findings::unseen
                                                    : best[row * map_->width + column]);
  }
  return found;
}

Array to_rows(const std::vector<Detection>& detections) {
  std::vector<float> values;
  for (const auto& [box, score, label] : detections) {
    values.insert(values.end(), {box[0], box[1], box[2], box[3], score, static_cast<float>(label)});
  }
  return Array::of({std::ssize(detections), row_values}, values);
}

Agreement Agreement::of(const Findings& a, const Findings& b) {
  Agreement sums;
  for (size_t i = 0; i < std::min(a.classes.size(), b.classes.size()); ++i) {
    if (a.classes[i] == Findings::unseen || b.classes[i] == Findings::unseen) continue;
    sums.shared += a.classes[i] == b.classes[i] ? 1 : 0;
    ++sums.total;
  }
  std::vector<Detection> unmatched = b.detections;
  for (const Detection& ours : a.detections) {
    // Clipping can leave a box without an area, which then overlaps nothing.
    const auto closeness = [&](const Detection& other) {
      return other.label != ours.label ? 0
             : other.box == ours.box   ? 1
                                       : overlap_of(ours.box, other.box);
    };
    const auto nearest = std::max_element(
        unmatched.begin(), unmatched.end(),
        [&](const Detection& x, const Detection& y) { return closeness(x) < closeness(y); });
    const bool agrees = nearest != unmatched.end() && closeness(*nearest) >= 0.5;
    const double weight = 0.0 + ours.score + (agrees ? nearest->score : 0);
    sums.total += weight;
    if (!agrees) continue;
    sums.shared += weight;
    unmatched.erase(nearest);
  }
  for (const Detection& theirs : unmatched) sums.total += theirs.score;
  return sums;
}

}  // namespace lamina::core
