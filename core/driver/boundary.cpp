#include "core/driver/boundary.hpp"

#include <algorithm>

#include "core/base/shell.hpp"
#include "core/base/words.hpp"
#include "core/graph/frame_formats.hpp"
#include "core/graph/links.hpp"
#include "core/importer/camera/camera.hpp"
#include "core/io/preprocessing_names.hpp"
#include "core/io/tensors.hpp"
#include "core/io/value_checks.hpp"

namespace lamina::core {
namespace {

// Finds what a user means by a name: an output of the model, or else any tensor, or else the first
// output of a layer.
TensorId find_tensor(const Graph& graph, const std::string& name) {
  for (const Output& output : graph.outputs) {
    if (output.name == name) return output.tensor;
  }
  std::vector<std::string> names;
  for (const Output& output : graph.outputs) {
    // A TFLite signature may have renamed a quantized output. The original name then means the
    // output's integers too, and not the real values behind them.
    const std::string& own = graph[output.tensor].name;
    if (own != output.name && own == name + "/integers") return output.tensor;
  }
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.name == name) return static_cast<TensorId>(names.size());
    names.push_back(tensor.name);
  }
  for (const Node& node : graph.nodes) {
    if (node.name == name && !node.outputs.empty() && node.outputs[0] != no_tensor)
      return node.outputs[0];
  }
  fail("the model has no tensor or layer {}{}", in_quotes(name), suggestion(name, names));
}

Input& find_input(Graph& graph, const std::string& name) {
  std::vector<std::string> names;
  for (Input& input : graph.inputs) {
    if (input.name == name) return input;
    names.push_back(in_quotes(input.name));
  }
  fail("there is no input {}\nthe model's inputs: {}", in_quotes(name), joined(names));
}

void begin_at(Graph& graph, const std::string& name, const std::optional<Dims>& shape) {
  const auto is_it = [&](const Input& input) { return input.name == name; };
  if (std::any_of(graph.inputs.begin(), graph.inputs.end(), is_it)) return;
  const TensorId id = find_tensor(graph, name);
  check(shape.has_value(), "{} needs a shape, as in --shape {}=1x64x56x56", in_quotes(name),
        shell_word(name));
  const TensorId orphan = graph.add({.name = name + ":cut"});
  for (Node& node : graph.nodes) std::replace(node.outputs.begin(), node.outputs.end(), id, orphan);
  graph[id] = {
      .name = graph[id].name, .dtype = DType::f32, .shape = *shape, .encoding = graph[id].encoding};
  graph.inputs.push_back({name, id});
}

void bind(Graph& graph, const Source& source) {
  const TensorId id = find_input(graph, source.input).tensor;
  Tensor& tensor = graph[id];
  check(source.values || is_described_tensor_file(source.path) || !has_open_axis(tensor.shape),
        "{} does not say its shape, and the input's is open: give a .npy or .pb file", source.path);
  const bool is_raw = !source.values && !is_described_tensor_file(source.path);
  const Array values = source.values ? *source.values
                       : is_described_tensor_file(source.path)
                           ? read_tensor_file(array_for(source.path, source.input))
                           : read_raw_file(source.path, tensor.dtype, tensor.shape);
  if (is_raw) check_raw_type(source.path, values, {source.input, tensor.dtype, tensor.shape});
  const auto fits = [](int64_t given, int64_t declared) {
    return declared < 0 || given == declared;
  };
  const bool is_single =
      values.count() == 1 && !has_open_axis(tensor.shape) && tensor.shape.product() == 1;
  check(is_single || std::equal(values.shape.begin(), values.shape.end(), tensor.shape.begin(),
                                tensor.shape.end(), fits),
        "{} has the shape {}, but the input has {}", source.path, values.shape, tensor.shape);
  tensor.data = converted(values, tensor.dtype).data;
  if (!is_single) tensor.shape = values.shape;
  std::erase_if(graph.inputs, [&](const Input& input) { return input.tensor == id; });
}

void set_shape(Tensor& tensor, const Dims& shape) {
  const auto is_open = [](int64_t extent) { return extent < 0; };
  const bool is_unknown =
      !tensor.shape.empty() && std::all_of(tensor.shape.begin(), tensor.shape.end(), is_open);
  check(is_unknown || shape.size() == tensor.shape.size(),
        "{} has {} axes, but the input has {}: {}", shape, shape.size(), tensor.shape.size(),
        tensor.shape);
  byte_count(tensor.dtype, shape);
  tensor.shape = shape;
}

// Gives extents to the open axes of the inputs. A named dimension that is fixed in one input has
// the same extent in the others. A first axis that is still open becomes a batch of 1.
void close_dimensions(Graph& graph) {
  std::map<std::string, int64_t> extents;
  for (const bool closing : {false, true}) {
    for (const Input& input : graph.inputs) {
      Dims& shape = graph[input.tensor].shape;
      for (int axis = 0; axis < shape.size(); ++axis) {
        const std::string name = axis < std::ssize(input.dim_names) ? input.dim_names[axis] : "";
        if (shape[axis] >= 0 && !name.empty() && name != "?") extents.emplace(name, shape[axis]);
        if (shape[axis] >= 0 || !closing) continue;
        shape[axis] = extents.contains(name) ? extents[name] : axis == 0 ? 1 : -1;
      }
    }
  }
}

void check_levels(const char* option, const std::vector<float>& values, int64_t channels) {
  check(values.size() <= 1 || std::ssize(values) == channels, "it has {}, but --{} has {} values",
        counted(channels, "channel"), option, values.size());
}

void check_preprocessing(const InputOptions& options, const ImageShape& shape) {
  const Preprocessing& how = options.preprocessing;
  const bool is_packed =
      how.format == Preprocessing::Format::rgb || how.format == Preprocessing::Format::bgr;
  check_levels("mean", how.mean, shape.channels);
  check_levels("scale", how.scale, shape.channels);
  check_levels("frame-mean", options.frame_mean, is_packed ? 3 : shape.channels);
  check_levels("frame-scale", options.frame_scale, is_packed ? 3 : shape.channels);
  check(how.crop_height == 0 ||
            (how.crop_width != 0 ? how.crop_height >= shape.height && how.crop_width >= shape.width
                                 : how.crop_height >= std::min(shape.height, shape.width)),
        "--resize crop:{} makes images smaller than the {}x{} that are to be cut from them",
        how.crop_height, shape.height, shape.width);
}

void check_image_input(const InputSpec& input, const InputOptions& options) {
  const bool normalizes =
      !options.preprocessing.mean.empty() || !options.preprocessing.scale.empty();
  check(takes_images(input) || !normalizes,
        "it takes no images, and --mean and --scale apply to nothing else\nleave them out, or make "
        "them layers with --input-format planar");
  if (!takes_images(input)) return;
  check_preprocessing(options, *image_shape(input));
  // A normalization that would fail for every image is refused now, before any image is read.
  if (normalizes && is_mean_known(input) && !keeps_16_bits(input))
    normalization_for(input, DType::u8);
}

// Completes the user's options with the preprocessing that the model's file declares.
InputOptions with_model_defaults(InputOptions options, const InputSpec& input,
                                 const Preprocessing& own) {
  if (!takes_images(input)) return options;
  const ImageShape shape = *image_shape(input);
  Preprocessing& how = options.preprocessing;
  if (!options.given.contains("mean")) how.mean = own.mean;
  if (!options.given.contains("scale")) how.scale = own.scale;
  if (!options.given.contains("channels") && shape.channels == 3) how.channels = own.channels;
  if (!options.given.contains("resize-filter")) {
    // A camera's frames are resized as OpenCV does it by default, which reads the fewest pixels.
    const bool is_open = own.filter == Preprocessing{}.filter && options.frame_width > 0;
    how.filter = is_open ? Preprocessing::Filter::bilinear : own.filter;
  }
  if (!options.given.contains("pad-value")) how.pad_value = own.pad_value;
  // --shape may have made the input larger than what the model crops it from.
  const bool fits = own.resize != Preprocessing::Resize::crop ||
                    (own.crop_height >= shape.height && own.crop_width >= shape.width);
  if (!options.given.contains("resize") && fits) {
    how.resize = own.resize;
    how.crop_height = own.crop_height;
    how.crop_width = own.crop_width;
  }
  return options;
}

// An input may have another name than its tensor, as it does in a TFLite file with a signature. If
// the options use the tensor's name, the input is renamed to it.
void adopt_given_names(Graph& graph, const CompileOptions& options) {
  std::set<std::string> given(options.cut_inputs.begin(), options.cut_inputs.end());
  for (const auto& named : options.named_inputs) given.insert(named.first);
  for (const Source& source : options.bindings) given.insert(source.input);
  for (const Source& source : options.calibration) given.insert(source.input);
  for (const auto& state : options.states) given.insert(state.first);
  for (const Input& input : graph.inputs) given.erase(input.name);
  for (Input& input : graph.inputs) {
    if (given.erase(graph[input.tensor].name) > 0) input.name = graph[input.tensor].name;
  }
}

void check_frame_options(const InputSpec& input, const InputOptions& options, const Dims& frames) {
  const Preprocessing::Format format = options.preprocessing.format;
  const std::string name = name_among(format_names, format);
  check(takes_images(input) || options.frame_width == 0,
        "it has no axis of 1 or 3 channels, so its frames cannot be resized: leave out "
        "--frame-size");
  const std::optional<Dims> held = images_in(format, frame_shape(format, frames));
  check(held && held->slice(2) == frames.slice(2),
        "{} needs an even {}width, not a width of {} and a height of {}{}", name,
        frame_shape(format, frames).size() == 3 ? "height and " : "", frames[3], frames[2],
        options.frame_width == 0 ? ": give the camera's with --frame-size" : "");
  check(!is_encoded(format) || options.frame_dtype == DType::u8, "{} is uint8, not {}", name,
        options.frame_dtype);
  check(options.frame_width == 0 || options.frame_dtype == DType::u8,
        "--frame-size resizes frames of uint8, not of {}", options.frame_dtype);
  const auto all_are = [](const std::vector<float>& values, float plain) {
    return std::all_of(values.begin(), values.end(), [&](float value) { return value == plain; });
  };
  check(!is_encoded(format) || (all_are(options.frame_mean, 0) && all_are(options.frame_scale, 1)),
        "{} frames hold a camera's own values: leave out --frame-mean and --frame-scale", name);
  check(is_yuv(format) ||
            (!options.given.contains("color-matrix") && !options.given.contains("color-range")),
        "--color-matrix and --color-range are for YUV frames, and not for {}", name);
}

void take_frames(Graph& graph, int index, const InputSpec& input, const InputOptions& options) {
  using enum Preprocessing::Format;
  Preprocessing how = options.preprocessing;
  check(how.format == planar || takes_images(input),
        "it has no axis of 1 or 3 channels, so the only --input-format for it is planar");
  check(input.shape.product() > 0, "it is empty");
  const ImageShape shape = image_shape(input).value_or(ImageShape{.width = input.shape.product()});
  check_preprocessing(options, shape);
  const bool is_resized = options.frame_width > 0;
  const Dims frames{shape.batch, shape.channels, is_resized ? options.frame_height : shape.height,
                    is_resized ? options.frame_width : shape.width};
  check_frame_options(input, options, frames);
  if (is_resized) {
    check(std::max(shape.height, shape.width) <= max_image_side,
          "frames are resized to at most {} pixels a side", max_image_side);
    how.fitted_height = static_cast<int32_t>(shape.height);
    how.fitted_width = static_cast<int32_t>(shape.width);
  }
  InputSpec network = input;
  network.preprocessing = how;
  network.preprocessing.format = none;
  add_camera_input(graph, index, {network, shape, how.format, options.frame_dtype, frames});

  // The model now does its own normalization. The input's preprocessing only says how an image file
  // becomes a frame.
  how.mean = options.frame_mean;
  how.scale = options.frame_scale;
  how.layout = how.format == planar ? Preprocessing::Layout::channels_first
                                    : Preprocessing::Layout::channels_last;
  if (how.format != planar) {
    how.channels = how.format == bgr ? Preprocessing::Channels::bgr : Preprocessing::Channels::rgb;
  }
  graph.inputs[index].preprocessing = how;
}

}  // namespace

bool has_open_axis(const Dims& shape) {
  return std::any_of(shape.begin(), shape.end(), [](int64_t extent) { return extent < 0; });
}

Graph cut_graph(Graph graph, const CompileOptions& options, std::vector<std::string>& problems) {
  adopt_given_names(graph, options);
  if (options.cut_inputs.empty() && options.cut_outputs.empty()) return graph;
  std::vector<Output> outputs;
  for (const std::string& name : options.cut_outputs) {
    collect(problems, "--output: ", [&] { outputs.push_back({name, find_tensor(graph, name)}); });
  }
  if (!outputs.empty()) {
    for (const auto& state : options.states) {
      if (std::ranges::count(outputs, state.second, &Output::name) > 0) continue;
      // attach_states() reports a name that is not found.
      std::vector<std::string> ignored;
      collect(ignored, "", [&] {
        outputs.push_back({state.second, find_tensor(graph, state.second)});
      });
    }
  }
  for (const std::string& name : options.cut_inputs) {
    collect(problems, "--input: ", [&] { begin_at(graph, name, options.of_input(name).shape); });
  }
  if (!outputs.empty()) graph.outputs = outputs;

  graph = prune(std::move(graph));
  const Links links(graph);
  std::erase_if(graph.inputs, [&](const Input& input) {
    const auto binds_it = [&](const Source& source) { return source.input == input.name; };
    return links.readers[input.tensor].empty() && !links.is_output[input.tensor] &&
           std::none_of(options.bindings.begin(), options.bindings.end(), binds_it);
  });
  const auto place = [&](const Input& input) {
    return std::find(options.cut_inputs.begin(), options.cut_inputs.end(), input.name);
  };
  std::stable_sort(graph.inputs.begin(), graph.inputs.end(),
                   [&](const Input& a, const Input& b) { return place(a) < place(b); });
  return graph;
}

Graph fix_inputs(Graph graph, const CompileOptions& options, std::vector<std::string>& problems) {
  for (const auto& named : options.named_inputs) {
    collect(problems, "", [&] { find_input(graph, named.first); });
  }
  for (const Source& source : options.bindings) {
    collect(problems, fmt::format("--bind {}: ", in_quotes(source.input)),
            [&] { bind(graph, source); });
  }
  for (const Input& input : graph.inputs) {
    const std::optional<Dims>& shape = options.of_input(input.name).shape;
    if (!shape) continue;
    collect(problems, fmt::format("--shape for input {}: ", in_quotes(input.name)),
            [&] { set_shape(graph[input.tensor], *shape); });
  }
  close_dimensions(graph);
  return graph;
}

Graph attach_states(Graph graph, const CompileOptions& options,
                    std::vector<std::string>& problems) {
  if (options.states.empty()) return graph;
  std::set<TensorId> hidden;
  for (const auto& state : options.states) {
    const std::string &in = state.first, &out = state.second;
    collect(problems, fmt::format("--state {}={}: ", in, out), [&] {
      check(std::ranges::count(graph.states, in, &StatePair::name) == 0, "{} is given twice",
            in_quotes(in));
      const TensorId input = find_input(graph, in).tensor, output = find_tensor(graph, out);
      graph.states.push_back({in, input, output});
      std::erase_if(graph.inputs, [&](const Input& each) { return each.tensor == input; });
      if (std::ranges::count(options.cut_outputs, out) == 0) hidden.insert(output);
    });
  }
  const auto is_hidden = [&](const Output& output) { return hidden.contains(output.tensor); };
  if (std::ranges::all_of(graph.outputs, is_hidden) && !graph.outputs.empty()) {
    problems.push_back(
        fmt::format("--state leaves the model no output\n"
                    "to read a state's next value too, add --output {}",
                    shell_word(graph.outputs[0].name)));
  } else {
    std::erase_if(graph.outputs, is_hidden);
  }
  return graph;
}

Graph attach_preprocessing(Graph graph, const CompileOptions& options,
                           std::vector<std::string>& problems) {
  std::vector<InputSpec> inputs = input_specs(graph);
  for (InputSpec& input : inputs) {
    input.preprocessing.layout = options.of_input(input.name).preprocessing.layout;
  }
  const bool some_take_images = std::any_of(inputs.begin(), inputs.end(), takes_images);
  for (int index = 0; index < std::ssize(inputs); ++index) {
    const InputSpec& input = inputs[index];
    // Options that name no input apply only to the inputs that take images, if there are any.
    const bool is_meant =
        options.named_inputs.contains(input.name) || !some_take_images || takes_images(input);
    if (!is_meant || has_open_axis(input.shape)) continue;
    const InputOptions wanted =
        with_model_defaults(options.of_input(input.name), input, graph.inputs[index].preprocessing);
    collect(problems, input.describe() + ": ", [&] {
      if (wanted.preprocessing.format != Preprocessing::Format::none) {
        return take_frames(graph, index, input, wanted);
      }
      check(wanted.frame_dtype == DType::u8 && wanted.frame_mean.empty() &&
                wanted.frame_scale.empty(),
            "--input-type, --frame-mean and --frame-scale need an --input-format");
      for (const char* key : {"frame-size", "color-matrix", "color-range"})
        check(!wanted.given.contains(key), "--{} needs an --input-format", key);
      graph.inputs[index].preprocessing = wanted.preprocessing;
      check_image_input(input_specs(graph)[index], wanted);
    });
  }
  return graph;
}

}  // namespace lamina::core
