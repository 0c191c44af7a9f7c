#include "core/tools/measure/inspect.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/io/accuracy_text.hpp"
#include "core/io/image_input.hpp"
#include "core/io/preprocessing_names.hpp"
#include "core/io/task.hpp"
#include "core/planning/bound_program.hpp"
#include "core/runtime/model.hpp"

namespace lamina::core {
namespace {

Inspection::Io describe_io(const std::string& name, const Tensor& tensor) {
  Inspection::Io io{name, tensor.dtype, tensor.shape};
  const auto is_open = [](int64_t extent) { return extent < 0; };
  if (tensor.is_known() && std::none_of(tensor.shape.begin(), tensor.shape.end(), is_open)) {
    io.bytes = tensor.bytes();
    io.strides = dense_strides(tensor.shape);
    for (int64_t& stride : io.strides) stride *= size_of(tensor.dtype);
  }
  if (tensor.quantization) {
    io.raw_dtype = tensor.dtype;
    io.scale = tensor.quantization.scale();
    io.zero_point = tensor.quantization.zero_point();
  }
  return io;
}

void add_integers(std::vector<Inspection::Io>& ios, const std::vector<lamina_io>& described) {
  for (size_t i = 0; i < ios.size(); ++i) {
    ios[i].raw_dtype = static_cast<DType>(described[i].raw_dtype);
    ios[i].scale = described[i].scale;
    ios[i].zero_point = described[i].zero_point;
  }
}

// The precision that a user would expect to see. A node that is marked f32 may in fact convert
// quantized integers, or touch nothing but indices.
std::string precision_of(const Graph& graph, const Node& node) {
  if (node.precision != Precision::f32) return name_of(node.precision);
  std::vector<TensorId> operands = node.reads();
  operands.insert(operands.end(), node.outputs.begin(), node.outputs.end());
  std::string precision = "none";
  for (const TensorId id : operands) {
    if (id == no_tensor) continue;
    const Tensor& tensor = graph[id];
    if (tensor.quantization) return size_of(tensor.dtype) == 1 ? "int8" : "int16";
    if (!tensor.is_known() || tensor.dtype == DType::f32 || tensor.dtype == DType::f64)
      precision = "f32";
  }
  return precision;
}

int64_t count_macs(const Layer& layer) {
  const Dataflow flow = layer.dataflow();
  int64_t macs = 0;
  for (int pass = 0; pass < std::ssize(flow.passes); ++pass) {
    const lamina_cost cost = layer.cost(flow, pass, flow.passes[pass].extent);
    macs += Dims{cost.products, cost.rows, cost.depth, cost.columns}.product();
  }
  return macs;
}

Inspection::LayerRow describe_layer(const Graph& graph, const Node& node) {
  Inspection::LayerRow row{.name = node.name,
                           .op = node.op(),
                           .plugin = node.binding.plugin,
                           .precision = precision_of(graph, node),
                           .exact = node.binding.exact,
                           .fused = node.fused};
  for (const TensorId id : node.reads()) {
    if (graph[id].is_constant()) row.weight_bytes += graph[id].data.size();
  }
  for (const TensorId id : node.outputs) {
    if (id == no_tensor || !graph[id].is_known()) continue;
    if (!row.shape) row.shape = graph[id].shape;
    row.output_bytes += graph[id].bytes();
  }
  return row;
}

Json io_json(const Inspection::Io& io) {
  Json json{{"name", io.name},
            {"shape", io.dtype == DType::unknown ? Json() : Json(io.shape)},
            {"dtype", name_of(io.dtype)},
            {"strides", io.strides},
            {"bytes", io.bytes}};
  if (io.raw_dtype != DType::unknown) {
    json["raw_dtype"] = name_of(io.raw_dtype);
    json["scale"] = io.scale;
    json["zero_point"] = io.zero_point;
  }
  if (io.preprocessing) json["preprocessing"] = describe(*io.preprocessing);
  return json;
}

Json layer_json(const Inspection::LayerRow& layer) {
  return Json{{"name", layer.name},
              {"op", layer.op},
              {"plugin", layer.plugin.empty() ? Json() : Json(layer.plugin)},
              {"precision", layer.precision},
              {"exact", layer.exact},
              {"shape", layer.shape ? Json(*layer.shape) : Json()},
              {"macs", layer.macs},
              {"weight_bytes", layer.weight_bytes},
              {"output_bytes", layer.output_bytes},
              {"fused", layer.fused}};
}

Json memory_json(const MemoryUse& memory) {
  return Json{{"name", memory.name},
              {"size_bytes", memory.size_bytes},
              {"used_bytes", memory.used_bytes},
              {"arena_bytes", memory.arena_bytes},
              {"peak_live_bytes", memory.peak_live_bytes}};
}

std::string listed(const std::vector<float>& numbers) {
  std::vector<std::string> words;
  for (const float number : numbers) words.push_back(fmt::format("{:g}", number));
  return joined(words, ",");
}

}  // namespace

std::vector<std::string> Inspection::inexact_layers() const {
  std::vector<std::string> names;
  for (const LayerRow& layer : layers) {
    if (!layer.exact) names.push_back(layer.name);
  }
  return names;
}

std::vector<std::string> Inspection::python_files() const {
  std::vector<std::string> files;
  for (const LayerRow& layer : layers) {
    if (is_python(layer.plugin) &&
        std::find(files.begin(), files.end(), layer.plugin) == files.end())
      files.push_back(layer.plugin);
  }
  return files;
}

Inspection inspect(const Graph& graph, const Registry& registry) {
  Inspection result;
  for (const Input& io : graph.inputs)
    result.inputs.push_back(describe_io(io.name, graph[io.tensor]));
  for (const Output& io : graph.outputs)
    result.outputs.push_back(describe_io(io.name, graph[io.tensor]));
  for (const StatePair& state : graph.states)
    result.states.push_back(describe_io(state.name, graph[state.input]));
  for (const Node& node : graph.nodes) {
    Inspection::LayerRow& row = result.layers.emplace_back(describe_layer(graph, node));
    if (row.plugin.empty() || !row.shape) continue;
    collect(result.problems, "", [&] { row.macs = count_macs(load_layer(graph, node, registry)); });
  }
  return result;
}

Inspection inspect(const Artifact& artifact, const Registry& registry) {
  Inspection result = inspect(artifact.graph, registry);
  add_integers(result.inputs, describe_inputs(artifact));
  add_integers(result.outputs, describe_outputs(artifact));
  const std::vector<InputSpec> inputs = input_specs(artifact.graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!takes_images(inputs[i])) continue;
    Preprocessing& shown = result.inputs[i].preprocessing.emplace(inputs[i].preprocessing);
    if (image_shape(inputs[i])->channels == 1) shown.channels = Preprocessing::Channels::gray;
  }
  result.memory = artifact.program.plan.memories;
  result.target = artifact.target_name;
  result.accuracy = artifact.accuracy;
  result.detector = TaskNotes::read(artifact.metadata).detector;
  return result;
}

Json to_json(const std::vector<MemoryUse>& memory) { return json_array(memory, memory_json); }

Json to_json(const Inspection& inspection) {
  return Json{{"inputs", json_array(inspection.inputs, io_json)},
              {"outputs", json_array(inspection.outputs, io_json)},
              {"states", json_array(inspection.states, io_json)},
              {"layers", json_array(inspection.layers, layer_json)},
              {"memory", to_json(inspection.memory)},
              {"target", inspection.target.empty() ? Json() : Json(inspection.target)},
              {"bit_exact", inspection.inexact_layers().empty()},
              {"needs_python", inspection.python_files()},
              {"accuracy", inspection.accuracy ? to_json(*inspection.accuracy) : Json()},
              {"detector", inspection.detector.empty() ? Json() : Json(inspection.detector)},
              {"problems", inspection.problems}};
}

std::string describe(const Preprocessing& how) {
  std::vector<std::string> parts;
  if (how.format != Preprocessing::Format::none) {
    parts.push_back(name_among(format_names, how.format) + " frames");
  }
  if (is_yuv(how.format)) {
    parts.push_back(fmt::format("{} with {} range",
                                name_among(colour_matrix_names, how.colour_matrix),
                                name_among(colour_range_names, how.colour_range)));
  }
  if (how.scales_frames())
    parts.push_back(fmt::format("resized to {}x{}", how.fitted_width, how.fitted_height));
  if (how.format == Preprocessing::Format::none || how.format == Preprocessing::Format::planar) {
    parts.push_back(name_among(channels_names, how.channels));
  }
  switch (how.resize) {
    case Preprocessing::Resize::stretch:
    case Preprocessing::Resize::tidl_central:
      parts.push_back(name_among(resize_names, how.resize));
      break;
    case Preprocessing::Resize::letterbox:
      parts.push_back(fmt::format("letterbox {} with {:g}", name_among(anchor_names, how.anchor),
                                  how.pad_value));
      break;
    case Preprocessing::Resize::crop:
    case Preprocessing::Resize::tidl_crop:
    case Preprocessing::Resize::tidl_aspect:
      parts.push_back(fmt::format("{}:{}{}", name_among(resize_names, how.resize), how.crop_height,
                                  how.crop_width != 0 ? fmt::format("x{}", how.crop_width) : ""));
  }
  parts.push_back(name_among(filter_names, how.filter));
  if (!how.mean.empty())
    parts.push_back(std::isnan(how.mean[0]) ? "mean unknown" : "mean " + listed(how.mean));
  if (!how.scale.empty()) parts.push_back("scale " + listed(how.scale));
  return joined(parts);
}

}  // namespace lamina::core
