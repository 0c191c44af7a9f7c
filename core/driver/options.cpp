#include "core/driver/options.hpp"

#include <algorithm>

#include "core/driver/option_values.hpp"
#include "core/importer/detector/description.hpp"
#include "core/io/preprocessing_names.hpp"

namespace lamina::core {
namespace {

using O = CompileOptions&;
using S = const Setting&;

InputOptions& input(O options, S setting) {
  InputOptions& meant =
      setting.name.empty()
          ? options.all_inputs
          : options.named_inputs.try_emplace(setting.name, options.all_inputs).first->second;
  meant.given.insert(find_option(setting.key).key);
  return meant;
}

Preprocessing& image(O options, S setting) { return input(options, setting).preprocessing; }

OutputFormat& output(O options, S setting) {
  if (setting.name.empty()) return options.all_outputs;
  return options.named_outputs.try_emplace(setting.name, options.all_outputs).first->second;
}

void set_output_scale(O options, S setting) {
  const std::vector<float> numbers = parse_numbers(setting.value);
  check(numbers.size() == 1 && numbers[0] > 0, "takes one number above 0, not {}",
        in_quotes(setting.value));
  output(options, setting).scale = numbers[0];
}

void set_output_zero_point(O options, S setting) {
  const std::optional<int64_t> number = to_integer(setting.value);
  check(number && *number >= INT16_MIN && *number <= UINT16_MAX,
        "takes a whole number of 16 bits, not {}", in_quotes(setting.value));
  output(options, setting).zero_point = static_cast<int32_t>(*number);
}

template <class Enum>
void choose(Enum& field, S setting, std::string_view names) {
  field = static_cast<Enum>(parse_choice(setting.value, names));
}

void set_frame_size(O options, S setting) {
  const std::vector<std::string> words = split(setting.value, "xX, []()");
  const auto side = [&](size_t i) { return words.size() == 2 ? to_integer(words[i]) : 0; };
  const int64_t width = side(0).value_or(0), height = side(1).value_or(0);
  check(width > 0 && height > 0, "takes a width and a height, as in 1280x720, not {}",
        in_quotes(setting.value));
  check(std::max(width, height) <= max_image_side && width * height <= max_image_pixels,
        "takes at most {} pixels a side and {} in all, not {}", max_image_side, max_image_pixels,
        in_quotes(setting.value));
  input(options, setting).frame_width = width;
  input(options, setting).frame_height = height;
}

void set_colour_matrix(O options, S setting) {
  Setting plain = setting;
  std::erase(plain.value, '.');  // The standards are written as in BT.709.
  choose(image(options, setting).colour_matrix, plain, colour_matrix_names);
}

void set_precision(O options, S setting) {
  using enum Precision;
  constexpr std::optional<Precision> precisions[] = {std::nullopt, f32, int8, int16, int8};
  const int choice = parse_choice(setting.value, "auto|f32|int8|int16|mixed");
  options.precision = precisions[choice];
  options.mixed = choice == 4;
}

LayerOverride& add_override(O options, S setting) {
  check(!setting.name.empty(), "needs the layers that it is for, as in PATTERN={}", setting.value);
  return options.overrides.emplace_back(LayerOverride{setting.name});
}

void set_layer_precision(O options, S setting) {
  using enum Precision;
  constexpr Precision precisions[] = {f32, int8, int16};
  add_override(options, setting).precision =
      precisions[parse_choice(setting.value, "f32|int8|int16")];
}

void set_layer_range(O options, S setting) {
  const std::vector<float> ends = parse_numbers(setting.value);
  check(ends.size() == 2 && ends[0] < ends[1],
        "takes a low and a higher end, as in [-8, 8], not {}", in_quotes(setting.value));
  add_override(options, setting).range = Range{ends[0], ends[1]};
}

void set_calibration_format(O options, S setting) {
  const int choice =
      parse_choice(setting.value, fmt::format("random|list|raw|{}", frame_type_names));
  options.random_calibration = choice == 0;
  check(!options.random_calibration || options.calibration.empty(),
        "random takes the place of --calib: give only one of the two");
  for (Source& source : options.calibration) {
    source.kind = choice == 1 ? Source::Kind::list : Source::Kind::raw;
    if (choice > 2) source.raw_dtype = parse_frame_type(setting.value);
  }
}

}  // namespace

const std::vector<OptionSpec>& option_specs() {
  using enum OptionSpec::Trait;
  static const std::vector<OptionSpec> specs = {
      {"model", "MODEL", is_path, "", [](O o, S s) { o.model = s.value; }},
      {"weights", "FILE", is_path | shapes_graph, "The .caffemodel of a .prototxt",
       [](O o, S s) { o.import.weights = s.value; }},
      {"random-weights", "", shapes_graph, "Plan a Caffe net that has no weights yet",
       [](O o, S s) { o.import.random_weights = parse_switch(s.value); }},

      {"precision", "P", 0,
       "auto (default), f32, int8, int16 or mixed. Without --calib, auto is as stored",
       set_precision},
      {"max-slowdown", "RATIO", 0,
       "The latency allowed, relative to int8: a limit for auto, a budget for mixed (1.2)",
       [](O o, S s) { o.max_slowdown = parse_number(s.value, 1, 1e6); }},
      {"calib", "[NAME=]PATH", repeats | is_named | is_path,
       "Calibration data: images (a folder or a list file) or tensor files",
       [](O o, S s) {
         o.calibration.push_back({s.name, s.value});
       }},
      {"calib-count", "N", 0, "Use only the first N samples",
       [](O o, S s) { o.calibration_count = static_cast<int64_t>(parse_number(s.value, 1, 1e9)); }},
      {"calib-format", "F", 0, "Whatever the extension: list, raw, or a raw file's type. Or random",
       set_calibration_format},
      {"effort", "E", 0, "fast: plain ranges. best (default): every accuracy step",
       [](O o, S s) { choose(o.effort, s, "fast|best"); }},
      {"weight-bundles", "WHEN", 0,
       "Coarser int8 weights that run faster on AVX2: auto (default), always or never",
       [](O o, S s) { choose(o.bundles, s, "auto|always|never"); }},
      {"layer-precision", "PATTERN=P", repeats | is_named, "f32, int8 or int16 for some layers",
       set_layer_precision},
      {"layer-range", "PATTERN=LOW,HIGH", repeats | is_named, "The range of some layers' outputs",
       set_layer_range},
      {"require-exact", "", 0, "Refuse if any layer is not bit-exact",
       [](O o, S s) { o.require_exact = parse_switch(s.value); }},

      {"shape", "[NAME=]1x3x224x224", is_named | shapes_graph,
       "Fix an input's shape. An open batch defaults to 1",
       [](O o, S s) { input(o, s).shape = parse_shape(s.value); }},
      {"bind", "NAME=FILE", is_named | is_path | shapes_graph, "Turn an input into a constant",
       [](O o, S s) {
         check(!s.name.empty(), "takes NAME=FILE, not {}", in_quotes(s.value));
         o.bindings.push_back({s.name, s.value});
       }},
      {"input", "NAME", repeats | shapes_graph, "Begin the graph at this tensor; needs its --shape",
       [](O o, S s) { o.cut_inputs.push_back(s.value); }},
      {"output", "NAME", repeats | shapes_graph,
       "End the graph at this tensor or layer; repeatable",
       [](O o, S s) { o.cut_outputs.push_back(s.value); }},
      {"state", "IN=OUT", is_named | shapes_graph,
       "Keep this output in the context, as that input of the next run; repeatable",
       [](O o, S s) {
         check(!s.name.empty() && !s.value.empty(), "takes INPUT=OUTPUT, not {}",
               in_quotes(s.value));
         o.states.emplace_back(s.name, s.value);
       }},

      {"mean", "[NAME=]a,b,c", is_named, "An image becomes (pixel - mean) * scale, pixels 0..255",
       [](O o, S s) { image(o, s).mean = parse_numbers(s.value); }},
      {"scale", "[NAME=]a,b,c", is_named, "Like the mean, one number or one per channel",
       [](O o, S s) { image(o, s).scale = parse_numbers(s.value); }},
      {"channels", "ORDER", is_named,
       "What the model expects: rgb (default), bgr (for Caffe) or gray",
       [](O o, S s) { choose(image(o, s).channels, s, channels_names); }},
      {"layout", "L", is_named, "nchw or nhwc, where the input's shape does not tell",
       [](O o, S s) { choose(image(o, s).layout, s, layout_names); }},
      {"resize", "HOW", is_named, "stretch (default), letterbox, crop:256 or crop:HEIGHTxWIDTH",
       [](O o, S s) { parse_resize(s.value, image(o, s)); }},
      {"resize-filter", "F", is_named, "antialias (default), bilinear, nearest, area or bicubic",
       [](O o, S s) { choose(image(o, s).filter, s, filter_names); }},
      {"pad-value", "PIXEL", is_named, "The border of a letterbox (0)",
       [](O o, S s) { image(o, s).pad_value = static_cast<float>(parse_number(s.value, 0, 255)); }},
      {"letterbox-anchor", "A", is_named, "center (default) or top-left",
       [](O o, S s) { choose(image(o, s).anchor, s, anchor_names); }},

      {"input-format", "F", is_named,
       "Take a camera's nv12, nv21, i420, yuyv, uyvy, rgb, bgr, rgba, bgra or planar",
       [](O o, S s) { choose(image(o, s).format, s, format_names); }},
      {"frame-size", "[NAME=]1280x720", is_named,
       "The camera's width and height. The model then resizes, and takes crops", set_frame_size},
      {"color-matrix", "M", is_named, "Of YUV frames: bt601 (default) or bt709", set_colour_matrix},
      {"color-range", "R", is_named, "Of YUV frames: limited (default) or full",
       [](O o, S s) { choose(image(o, s).colour_range, s, colour_range_names); }},
      {"input-type", "T", is_named,
       "Of such frames: uint8 (default), int8, uint16, int16 or float32",
       [](O o, S s) { input(o, s).frame_dtype = parse_frame_type(s.value); }},
      {"frame-mean", "[NAME=]a,b,c", is_named, "Is subtracted when an image file is made a frame",
       [](O o, S s) { input(o, s).frame_mean = parse_numbers(s.value); }},
      {"frame-scale", "[NAME=]a,b,c", is_named, "Multiplies the frame after that",
       [](O o, S s) { input(o, s).frame_scale = parse_numbers(s.value); }},

      {"output-type", "[NAME=]T", is_named, "uint8, int8, uint16, int16 or float32",
       [](O o, S s) { output(o, s).dtype = parse_frame_type(s.value); }},
      {"output-scale", "[NAME=]S", is_named, "Of an output: real = scale * (value - zero point)",
       set_output_scale},
      {"output-zero-point", "[NAME=]Z", is_named, "Of such an output (0)", set_output_zero_point},
      {"output-channels", "WHERE", is_named, "last makes NCHW outputs NHWC, and first the reverse",
       [](O o, S s) { choose(output(o, s).channels, s, "unmoved|first|last"); }},

      {"disable-pass", "NAME", repeats | shapes_graph,
       "Leave out this graph pass or rewrite; repeatable",
       [](O o, S s) { o.disabled_passes.names.insert(s.value); }},
      {"dump-graphs", "DIR", is_path, "Write the graph after each pass into this folder, as text",
       [](O o, S s) { o.dump_graphs = s.value; }},
      {"detector", "FAMILY|FILE.yaml", 0,
       "Decode boxes: yolov3, yolov5, yolov8, yolox, nanodet, ssd, retinanet, or a description",
       [](O o, S s) { o.detector.name = trimmed(s.value); }},
      {"score-threshold", "S", 0, "A detection's score must be above this (0.3)",
       [](O o, S s) { o.detector.score_threshold = parse_number(s.value, 0, 1); }},
      {"iou-threshold", "T", 0, "Drop a box that overlaps a better one of its class more (0.6)",
       [](O o, S s) { o.detector.iou_threshold = parse_number(s.value, 0, 1); }},
      {"max-detections", "N", 0, "Keep at most this many (100)",
       [](O o, S s) {
         o.detector.max_detections = parse_number(s.value, 1, detector::most_detections);
       }},
      {"argmax", "", 0, "Make the first output its best class, for each pixel of a segmenter",
       [](O o, S s) { o.argmax = parse_switch(s.value); }},

      {"target", "NAME|FILE.yaml", 0, "The device to plan for (host)",
       [](O o, S s) { o.target = s.value; }},
  };
  return specs;
}

const OptionSpec& find_option(const std::string& key) {
  std::string spelling = lower_case(key);
  std::replace(spelling.begin(), spelling.end(), '_', '-');
  std::vector<std::string> keys{"layers"};
  for (const OptionSpec& spec : option_specs()) {
    if (spec.key == spelling) return spec;
    keys.emplace_back(spec.key);
  }
  fail("there is no option {}{}", in_quotes(key), suggestion(spelling, keys));
}

Setting make_setting(const std::string& key, const std::string& words, const std::string& origin) {
  const OptionSpec& spec = find_option(key);
  const size_t equals = words.rfind('=');
  if (!spec.has(OptionSpec::is_named) || equals == std::string::npos)
    return {spec.key, "", words, origin};
  if (!spec.has(OptionSpec::is_path)) {
    return {spec.key, words.substr(0, equals), words.substr(equals + 1), origin};
  }
  const Source source = Source::parse(words);
  return {spec.key, source.input, source.path, origin};
}

std::vector<Setting> flags_over_config(std::vector<Setting> config,
                                       const std::vector<Setting>& flags) {
  for (const Setting& flag : flags) {
    std::erase_if(config, [&](const Setting& setting) {
      // A calibration source without a name might be meant for the same input as the flag, so the
      // flag replaces it too.
      const bool overlaps = flag.name.empty() || flag.name == setting.name ||
                            (setting.name.empty() && flag.key == "calib");
      return setting.key == flag.key && overlaps;
    });
  }
  config.insert(config.end(), flags.begin(), flags.end());
  return config;
}

CompileOptions parse_options(std::vector<Setting> settings) {
  // Settings for all inputs are applied first, because the options of a named input start as a copy
  // of those. --calib-format comes last, because it changes the sources of --calib.
  const auto phase = [](const Setting& setting) {
    return setting.key == "calib-format" ? 2 : setting.name.empty() ? 0 : 1;
  };
  std::stable_sort(settings.begin(), settings.end(),
                   [&](const Setting& a, const Setting& b) { return phase(a) < phase(b); });
  CompileOptions options;
  std::vector<std::string> problems;
  for (const Setting& setting : settings) {
    const std::string prefix = setting.origin.empty() ? "--" : setting.origin + ": ";
    collect(problems, prefix + setting.key + " ",
            [&] { find_option(setting.key).apply(options, setting); });
  }
  if (!problems.empty()) throw Problems("the options cannot be used", problems);
  return options;
}

}  // namespace lamina::core
