#include "core/importer/camera/camera.hpp"

#include <algorithm>

#include "core/graph/frame_formats.hpp"
#include "core/graph/links.hpp"
#include "core/importer/camera/plain_frames.hpp"
#include "core/io/levels.hpp"
#include "core/io/preprocessing_names.hpp"
#include "core/io/tensor_proto.hpp"

namespace lamina::core {
namespace {

// Returns the tensor into which a quantized model dequantizes its integer input, or no_tensor if
// anything else reads that input.
TensorId dequantized_input(const Graph& graph, TensorId input) {
  const int reader = Links(graph).only_reader(input);
  const bool is_conversion = reader != no_node && graph.nodes[reader].op() == "lamina::Convert" &&
                             graph[input].quantization && graph.nodes[reader].outputs.size() == 1;
  return is_conversion ? graph.nodes[reader].outputs[0] : no_tensor;
}

// Returns what each byte of each channel becomes. The values are those that an image file gives, so
// a quantized model gets the very same integers. It gets them as real values, like all its layers.
Array table_of_pixels(const InputSpec& network) {
  Array table = pixel_values(network);
  if (const Quantization& stored = network.quantization) {
    table = table.cast(DType::f32);
    int64_t index = 0;
    for (float& value : table.values<float>()) {
      const int64_t channel = index++ / table.shape[1];
      value = (value - static_cast<float>(stored.zero_point(channel))) * stored.scale(channel);
    }
  }
  const int64_t row_bytes = table.data.size() / table.shape[0];
  const std::byte* rows = table.data.data();
  const bool is_uniform = std::equal(rows + row_bytes, rows + table.data.size(), rows);
  return is_uniform ? Array{table.dtype, {1, table.shape[1]}, Blob::copy_of(rows, row_bytes)}
                    : table;
}

// Returns the frame itself if it is a single plane.
std::vector<TensorId> emit_planes(Builder& builder, TensorId frame, const CameraInput& camera) {
  const Dims shape = builder.graph[frame].shape;
  const FramePlanes planes = frame_planes(camera.format, shape);
  if (planes[0].shape == shape) return {frame};
  const std::string name = camera.network.name + "/planes";
  std::vector<TensorId> outputs;
  std::vector<int64_t> shapes;
  for (int i = 0; i < planes.count; ++i) {
    outputs.push_back(builder.tensor(fmt::format("{}/{}", name, i)));
    shapes.insert(shapes.end(), planes[i].shape.begin() + 1, planes[i].shape.end());
  }
  builder.add({name, "lamina", "Planes", 1, {frame}, outputs, {ints_attribute("shapes", shapes)}});
  return outputs;
}

// Adds the layers from a frame of bytes to the network's values, of the shape [N, C, H, W].
TensorId emit_frame_reader(Builder& builder, TensorId frame, const CameraInput& camera) {
  const Preprocessing& how = camera.network.preprocessing;
  const ImageShape& shape = camera.shape;
  const std::string name = camera.network.name + "/read";
  // A frame of the network's size is taken as it is. An image file was resized on its way to one.
  const Preprocessing resizing =
      how.scales_frames() ? how : Preprocessing{.filter = Preprocessing::Filter::nearest};
  const ImageFit fit =
      fit_of(resizing, {0, 0, camera.frames[3], camera.frames[2]}, shape.height, shape.width);

  std::vector<TensorId> inputs = emit_planes(builder, frame, camera);
  inputs.insert(inputs.begin(),
                {builder.constant(name + "/table", table_of_pixels(camera.network)),
                 builder.constant(name + "/placement",
                                  {DType::i64, {2, 4}, Blob::copy_of(&fit, sizeof fit)})});
  const TensorId result = builder.tensor(name);
  builder.add({name,
               "lamina",
               "ReadFrame",
               1,
               inputs,
               {result},
               {text_attribute("format", name_of(camera.format)),
                text_attribute("matrix", name_among(colour_matrix_names, how.colour_matrix)),
                text_attribute("range", name_among(colour_range_names, how.colour_range)),
                text_attribute("channels", name_among(channels_names, how.channels)),
                ints_attribute("size", {shape.channels, shape.height, shape.width}),
                text_attribute("filter", name_among(filter_names, resizing.filter)),
                int_attribute("pad", to_pixel<uint8_t>(how.pad_value))}});
  return result;
}

// Adds a conversion for a model whose input is not f32.
TensorId emit_cast(Builder& builder, const std::string& name, TensorId x, DType dtype) {
  int64_t code = 1;
  while (onnx::dtype_from_code(code) != dtype) ++code;
  if (dtype != DType::f64) x = builder.emit(name + "/round", "Round", {x});
  return builder.emit(name + "/cast", "Cast", {x}, {int_attribute("to", code)});
}

bool needs_frame_reader(const CameraInput& camera, const std::optional<QdqEncoding>& encoding) {
  if (is_encoded(camera.format) || camera.network.preprocessing.scales_frames()) return true;
  const bool takes_real = camera.network.dtype == DType::f32 || camera.network.quantization;
  return camera.dtype == DType::u8 && takes_images(camera.network) &&
         std::max(camera.shape.height, camera.shape.width) <= max_image_side &&
         !(takes_real && is_input_already(camera, encoding));
}

}  // namespace

void add_camera_input(Graph& graph, int input, const CameraInput& camera) {
  const TensorId original = graph.inputs[input].tensor;
  const Tensor wanted = graph[original];
  const TensorId real = dequantized_input(graph, original);
  const TensorId replaced = real != no_tensor ? real : original;
  check(real != no_tensor || !wanted.quantization,
        "the model reads its integers directly, so nothing can be put in front of it");
  const std::optional<QdqEncoding> encoding = graph[replaced].encoding;
  // This may fail, so it comes before the graph is changed.
  normalization_for(camera.network, camera.dtype);
  const Dims shape = frame_shape(camera.format, camera.frames);
  byte_count(camera.dtype, shape);

  Builder builder(graph);
  const std::string& name = camera.network.name;
  const size_t model_nodes = graph.nodes.size();
  const TensorId frame = builder.tensor(wanted.name + "/replaced");
  std::swap(graph[frame].name, graph[original].name);
  graph[frame].dtype = camera.dtype;
  graph[frame].shape = shape;

  const bool is_read = needs_frame_reader(camera, encoding);
  TensorId x = is_read ? emit_frame_reader(builder, frame, camera)
                       : normalize_plain_frame(builder, frame, camera, encoding);
  if (is_read) graph[x].encoding = encoding;
  if (camera.shape.channels_last) {
    x = emit_view(builder, name + "/interleave", "Transpose", {x},
                  {ints_attribute("perm", {0, 2, 3, 1})});
  }
  if (wanted.shape.size() != 4) {
    x = emit_view(builder, name + "/reshape", "Reshape",
                  {x, builder.ints(name + "/shape", {wanted.shape.begin(), wanted.shape.end()})});
  }
  if (!is_read && real == no_tensor && wanted.dtype != DType::f32)
    x = emit_cast(builder, name, x, wanted.dtype);

  std::rotate(graph.nodes.begin(), graph.nodes.begin() + model_nodes, graph.nodes.end());
  for (Node& node : graph.nodes) std::replace(node.inputs.begin(), node.inputs.end(), replaced, x);
  for (Output& output : graph.outputs)
    output.tensor = output.tensor == replaced ? x : output.tensor;
  graph.inputs[input].tensor = frame;
  graph = prune(std::move(graph));
}

}  // namespace lamina::core
