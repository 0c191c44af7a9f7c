#include "core/importer/camera/plain_frames.hpp"

#include <algorithm>
#include <cmath>

#include "core/io/levels.hpp"

namespace lamina::core {
namespace {

using Matrix = std::vector<std::vector<float>>;  // A row for each channel of the result.

// The normalization of pixels: each channel is multiplied by a gain, and an offset is added.
struct Levels {
  std::vector<float> gains, offsets;

  bool is_uniform() const {
    return std::equal(gains.begin() + 1, gains.end(), gains.begin()) &&
           std::equal(offsets.begin() + 1, offsets.end(), offsets.begin());
  }
};

// If the mean and scale lead to the integers of a quantized input, the levels go on to the real
// values.
Levels levels_of(const CameraInput& camera) {
  const Normalization how = normalization_for(camera.network, camera.dtype);
  const Quantization stored = how.is_real ? Quantization{} : camera.network.quantization;
  Levels levels;
  for (int64_t c = 0; c < camera.shape.channels; ++c) {
    const float mean = of_channel(how.mean, c, 0), scale = of_channel(how.scale, c, 1);
    const float step = stored ? stored.scale(c) : 1;
    levels.gains.push_back(scale * step);
    levels.offsets.push_back((-mean * scale - static_cast<float>(stored.zero_point(c))) * step);
  }
  return levels;
}

// Returns the matrix from the frame's three colours to the model's channels, or nothing if they are
// the same.
std::optional<Matrix> colour_matrix(const CameraInput& camera) {
  using Channels = Preprocessing::Channels;
  const Channels channels = camera.network.preprocessing.channels;
  const bool is_bgr = camera.format == Preprocessing::Format::bgr;
  if (camera.format == Preprocessing::Format::planar) return {};
  if (camera.shape.channels == 1 || channels == Channels::gray) {
    return Matrix(camera.shape.channels,
                  {is_bgr ? 0.114F : 0.299F, 0.587F, is_bgr ? 0.299F : 0.114F});
  }
  if (is_bgr == (channels == Channels::bgr)) return {};
  return Matrix{{0, 0, 1}, {0, 1, 0}, {1, 0, 0}};
}

// Returns the scale and zero point that express the levels, if there are any.
Quantization as_quantization(const CameraInput& camera) {
  const Levels levels = levels_of(camera);
  if (camera.dtype == DType::f32 || colour_matrix(camera) || !levels.is_uniform() ||
      !(levels.gains[0] > 0)) {
    return {};
  }
  const float zero = -levels.offsets[0] / levels.gains[0];
  const int32_t zero_point =
      Array::of<float>({1}, {std::round(zero)}).cast(camera.dtype).to_vector<int32_t>()[0];
  if (!(std::abs(zero - static_cast<float>(zero_point)) < 1e-4F)) return {};
  return Quantization::per_tensor(levels.gains[0], zero_point);
}

TensorId emit_conversion(Builder& builder, const std::string& name, TensorId x,
                         const std::optional<QdqEncoding>& encoding) {
  const TensorId result = builder.tensor(name);
  builder.graph[result].dtype = DType::f32;
  builder.graph[result].encoding = encoding;
  builder.add({name, "lamina", "Convert", 1, {x}, {result}});
  return result;
}

// Computes levels(matrix * pixel) as a 1x1 convolution. A matrix of one column scales each plane on
// its own.
TensorId emit_mix(Builder& builder, const std::string& name, TensorId x, const Matrix& matrix,
                  const Levels& levels) {
  const int64_t rows = std::ssize(matrix), columns = std::ssize(matrix[0]);
  std::vector<float> weights;
  for (int64_t row = 0; row < rows; ++row) {
    for (const float weight : matrix[row]) weights.push_back(weight * levels.gains[row]);
  }
  return builder.emit(
      name, "Conv",
      {x, builder.constant(name + "/weights", Array::of({rows, columns, 1, 1}, weights)),
       builder.constant(name + "/bias", Array::of({rows}, levels.offsets))},
      {int_attribute("group", columns == 1 ? rows : 1)});
}

}  // namespace

bool is_input_already(const CameraInput& camera, const std::optional<QdqEncoding>& encoding) {
  const Quantization direct = as_quantization(camera);
  return direct && (!encoding || encoding->quantization.scales == direct.scales);
}

TensorId normalize_plain_frame(Builder& builder, TensorId frame, const CameraInput& camera,
                               const std::optional<QdqEncoding>& encoding) {
  Graph& graph = builder.graph;
  const std::string& name = camera.network.name;
  const Quantization direct = as_quantization(camera);
  TensorId x = frame;
  if (camera.dtype != DType::f32) {
    graph[frame].quantization = direct ? direct : Quantization::per_tensor(1, 0);
    x = emit_conversion(builder, name + "/pixels", frame,
                        QdqEncoding{camera.dtype, graph[frame].quantization});
  }
  if (camera.format != Preprocessing::Format::planar)
    x = emit_view(builder, name + "/planes", "Transpose", {x},
                  {ints_attribute("perm", {0, 3, 1, 2})});
  if (direct) {
    const bool rescales = encoding && encoding != graph[x].encoding;
    return rescales ? emit_conversion(builder, name + "/rescale", x, encoding) : x;
  }
  x = emit_mix(builder, name + "/normalize", x,
               colour_matrix(camera).value_or(Matrix(camera.shape.channels, {1})),
               levels_of(camera));
  graph[x].encoding = encoding;
  return x;
}

TensorId emit_view(Builder& builder, const std::string& name, const char* type,
                   std::vector<TensorId> inputs, std::vector<Attribute> attributes) {
  const std::optional<QdqEncoding> encoding = builder.graph[inputs[0]].encoding;
  const TensorId result = builder.emit(name, type, std::move(inputs), std::move(attributes));
  builder.graph[result].encoding = encoding;
  return result;
}

}  // namespace lamina::core
