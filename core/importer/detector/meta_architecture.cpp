// TIDL's descriptions of detectors, which it calls meta architectures. A file has one block:
// tidl_yolo, caffe_ssd, tidl_retinanet, or the model { ssd } of a TensorFlow pipeline config.
#include <algorithm>
#include <cmath>

#include "core/base/files.hpp"
#include "core/base/suggestion.hpp"
#include "core/base/words.hpp"
#include "core/importer/caffe/prototxt.hpp"
#include "core/importer/detector/description.hpp"

namespace lamina::core::detector {
namespace {

using caffe::Field;

class MetaArchitectureReader {
 public:
  explicit MetaArchitectureReader(const std::string& path) : path_(path) {}

  Description read(const Field& file) && {
    result_.may_be_activated = true;
    const Field* model = file.find("model");
    if (const Field* yolo = file.find("tidl_yolo")) {
      read_yolo(*yolo);
    } else if (const Field* ssd = file.find("caffe_ssd")) {
      read_caffe_ssd(*ssd);
    } else if (const Field* retinanet = file.find("tidl_retinanet")) {
      read_retinanet(*retinanet);
    } else if (model != nullptr && model->find("ssd") != nullptr) {
      read_tensorflow(*model->find("ssd"));
    } else {
      const std::vector<Field>& fields = model != nullptr ? model->fields : file.fields;
      const auto block = std::find_if(fields.begin(), fields.end(), [](const Field& field) {
        return field.kind == Field::Kind::message;
      });
      constexpr char known[] =
          "tidl_yolo, caffe_ssd, tidl_retinanet and TensorFlow's model { ssd }";
      if (block == fields.end()) fail("{} has no block: Lamina decodes {}", path_, known);
      refuse(*block, "is not supported: Lamina decodes {}", known);
    }
    return std::move(result_);
  }

 private:
  template <class... Args>
  [[noreturn]] void refuse(const Field& field, fmt::format_string<const Args&...> why,
                           const Args&... args) const {
    fail("{}:{}: {} {}", path_, field.line, field.name, fmt::format(why, args...));
  }

  // A field that is not known may change the result, so it is an error.
  void allow_only(const Field& block, std::string_view names) const {
    const std::vector<std::string> known = split(names, " ");
    for (const Field& field : block.fields) {
      if (std::count(known.begin(), known.end(), field.name) == 0)
        refuse(field, "is not supported in {}{}", block.name, suggestion(field.name, known));
    }
  }
  const Field& required(const Field& block, std::string_view name) const {
    if (block.find(name) == nullptr) refuse(block, "needs {}", name);
    return *block.find(name);
  }
  std::vector<float> numbers(const Field& block, std::string_view name, float least = 1e-6F,
                             float most = 1e6F) const {
    std::vector<float> values;
    for (const Field* field : block.all(name)) {
      values.push_back(field->as_real().value_or(NAN));
      if (!(values.back() >= least && values.back() <= most))
        refuse(*field, "takes a number from {:g} to {:g}, not {}", least, most,
               in_quotes(field->value));
    }
    return values;
  }
  float number(const Field& block, std::string_view name, float fallback, float least = 1e-6F,
               float most = 1e6F) const {
    const std::vector<float> values = numbers(block, name, least, most);
    return values.empty() ? fallback : values.back();
  }
  int64_t whole(const Field& block, std::string_view name, int64_t fallback, float least = 1,
                float most = 1e6F) const {
    return std::llround(number(block, name, static_cast<float>(fallback), least, most));
  }
  std::vector<float> required_numbers(const Field& block, std::string_view name) const {
    required(block, name);
    return numbers(block, name);
  }

  void read_input_size(const Field& block, const char* width, const char* height) {
    const Size size{number(block, width, 0, 0), number(block, height, 0, 0)};
    if (size.width > 0 && size.height > 0) result_.input_size = size;
  }

  void read_heads(const Field& block) {
    const std::vector<const Field*> boxes = block.all("box_input"),
                                    scores = block.all("class_input");
    if (boxes.size() != scores.size())
      refuse(block, "has {} box_input and {} class_input", boxes.size(), scores.size());
    for (const Field* field : boxes) result_.heads.push_back(field->value);
    for (const Field* field : scores) result_.heads.push_back(field->value);
    result_.ordered_levels = std::ssize(boxes);
  }

  void read_score_converter(const Field& block, Activation fallback) {
    const Field* field = block.find("score_converter");
    result_.activation = fallback;
    if (field == nullptr) return;
    if (field->value != "SIGMOID" && field->value != "SOFTMAX")
      refuse(*field, "{} is not supported: it takes SIGMOID or SOFTMAX", field->value);
    result_.activation = field->value == "SIGMOID" ? Activation::sigmoid : Activation::softmax;
  }

  // Returns the code_type.
  const Field& read_detection_output(const Field& block) {
    const Field& output = required(block, "detection_output_param");
    allow_only(output,
               "num_classes share_location background_label_id nms_param code_type keep_top_k "
               "confidence_threshold variance_encoded_in_target");
    if (whole(output, "share_location", 1, 0) == 0)
      refuse(*output.find("share_location"), "must be true: a box for each class is not supported");
    required(output, "num_classes");
    const int64_t classes = result_.classes.emplace(whole(output, "num_classes", 0));
    const int64_t background =
        whole(output, "background_label_id", block.name == "caffe_ssd" ? 0 : -1, -1);
    if (background > 0 && background != classes - 1)
      refuse(*output.find("background_label_id"), "must be -1, 0 or the last class, {}",
             classes - 1);
    result_.background = background < 0    ? Background::none
                         : background == 0 ? Background::first
                                           : Background::last;
    if (whole(output, "variance_encoded_in_target", 0, 0) != 0) result_.divisors = {1, 1, 1, 1};

    Selection& selection = result_.selection;
    selection.score_threshold =
        number(output, "confidence_threshold", selection.score_threshold, 0, 1);
    if (const int64_t kept = whole(output, "keep_top_k", -1, -1, most_detections); kept > 0)
      selection.max_detections = kept;
    if (const Field* suppression = output.find("nms_param")) {
      // top_k only bounds TIDL's buffers, for each class. The decoder has a wider bound of its own.
      allow_only(*suppression, "nms_threshold top_k");
      selection.iou_threshold = number(*suppression, "nms_threshold", 0.3F, 0, 1);
    }
    return required(output, "code_type");
  }

  void read_yolo(const Field& block) {
    allow_only(block, "name yolo_param detection_output_param in_width in_height output framework");
    read_input_size(block, "in_width", "in_height");
    const Field& code = read_detection_output(block);
    if (code.value == "CODE_TYPE_YOLO_X") {
      result_.family = Family::yolox;
    } else if (code.value == "CODE_TYPE_YOLO_V5") {
      result_.family = Family::yolov5;
    } else if (code.value == "CENTER_SIZE_EXP") {
      result_.family = Family::yolov3;
    } else {
      refuse(code,
             "{} is not supported: a YOLO takes CODE_TYPE_YOLO_X, CODE_TYPE_YOLO_V5 or "
             "CENTER_SIZE_EXP",
             code.value);
    }
    required(block, "yolo_param");
    std::vector<std::vector<Size>> sizes;
    for (const Field* level : block.all("yolo_param")) {
      allow_only(*level, "input anchor_width anchor_height");
      result_.heads.push_back(required(*level, "input").value);
      const std::vector<float> widths = required_numbers(*level, "anchor_width"),
                               heights = numbers(*level, "anchor_height");
      if (widths.size() != heights.size())
        refuse(*level, "has {} anchor_width and {} anchor_height", widths.size(), heights.size());
      sizes.emplace_back();
      for (size_t i = 0; i < widths.size(); ++i) sizes.back().push_back({widths[i], heights[i]});
    }
    result_.ordered_levels = std::ssize(sizes);
    result_.anchors = listed_anchors("", sizes, 0);
  }

  void read_caffe_ssd(const Field& block) {
    allow_only(block,
               "name box_input class_input output in_width in_height prior_box_param head_param "
               "detection_output_param score_converter framework");
    read_input_size(block, "in_width", "in_height");
    required(block, "box_input");
    read_heads(block);
    const Field& code = read_detection_output(block);
    result_.boxes = Description::Boxes::raw;
    const bool is_yolov8 = code.value == "CODE_TYPE_DIST2BBOX";
    if (!is_yolov8 && code.value != "CENTER_SIZE")
      refuse(code, "{} is not supported: it takes CENTER_SIZE or CODE_TYPE_DIST2BBOX", code.value);
    result_.family = is_yolov8 ? Family::yolov8 : Family::ssd;
    read_score_converter(block, is_yolov8 ? Activation::sigmoid : Activation::softmax);
    if (!is_yolov8) read_priors(block);
  }

  // As SSD's Caffe makes them: for each min_size a square, a larger square, and then the ratios.
  void read_priors(const Field& block) {
    const std::vector<const Field*> levels = block.all("prior_box_param");
    if (std::ssize(levels) != result_.ordered_levels)
      refuse(block, "has {} box_input and {} prior_box_param", result_.ordered_levels,
             levels.size());
    std::vector<std::vector<Size>> sizes;
    std::vector<Size> steps;
    std::vector<float> offsets;
    const std::vector<float> variances = numbers(*levels[0], "variance");
    for (const Field* level : levels) {
      allow_only(*level,
                 "min_size max_size aspect_ratio flip clip variance step step_w step_h offset");
      if (whole(*level, "clip", 0, 0) != 0) refuse(*level->find("clip"), "must be false");
      if (numbers(*level, "variance") != variances ||
          (variances.size() > 1 && variances.size() != 4))
        refuse(*level, "must have 1 or 4 variances, the same on each level");
      const std::vector<float> least = required_numbers(*level, "min_size"),
                               most = numbers(*level, "max_size");
      if (!most.empty() && most.size() != least.size())
        refuse(*level, "has {} min_size and {} max_size", least.size(), most.size());
      const std::vector<float> ratios = other_ratios(*level);
      std::vector<Size>& own = sizes.emplace_back();
      for (size_t i = 0; i < least.size(); ++i) {
        own.push_back({least[i], least[i]});
        if (!most.empty())
          own.push_back({std::sqrt(least[i] * most[i]), std::sqrt(least[i] * most[i])});
        for (const float ratio : ratios)
          own.push_back({least[i] * std::sqrt(ratio), least[i] / std::sqrt(ratio)});
        if (own.size() > most_anchors) refuse(*level, "has more than {} anchors", most_anchors);
      }
      const float step = number(*level, "step", 0, 0);
      steps.push_back({number(*level, "step_w", step, 0), number(*level, "step_h", step, 0)});
      offsets.push_back(number(*level, "offset", 0.5F, 0));
    }
    result_.anchors = listed_anchors("", sizes, 0);
    result_.anchors->place = [=](int level, const Cells& cells) {
      const bool has_step = steps[level].width > 0 && steps[level].height > 0;
      return anchors_at(offsets[level], has_step ? steps[level] : cells.spread(), sizes[level]);
    };
    Divisors divisors{};
    for (size_t i = 0; i < 4; ++i)
      divisors[i] = variances.empty() ? 10 : 1 / variances[i % variances.size()];
    result_.divisors = result_.divisors.value_or(divisors);
  }

  // The aspect ratios other than 1, each once, and with `flip` followed by its inverse.
  std::vector<float> other_ratios(const Field& level) const {
    std::vector<float> ratios{1};
    for (const float ratio : numbers(level, "aspect_ratio")) {
      const auto is_it = [&](float known) { return std::abs(known - ratio) < 1e-6F; };
      if (ratios.size() > most_anchors || std::any_of(ratios.begin(), ratios.end(), is_it))
        continue;
      ratios.push_back(ratio);
      if (whole(level, "flip", 1, 0) != 0) ratios.push_back(1 / ratio);
    }
    return {ratios.begin() + 1, ratios.end()};
  }

  Octaves read_octaves(const Field& block, const char* scale, const char* ratios,
                       int64_t usual_scales) const {
    const Octaves octaves{number(block, scale, 4),
                          whole(block, "scales_per_octave", usual_scales, 1, 16),
                          required_numbers(block, ratios)};
    if (octaves.aspect_ratios.size() > 16) refuse(block, "has more than 16 {}", ratios);
    return octaves;
  }

  Divisors read_divisors(const Field& block, float of_place, float of_size) const {
    return {number(block, "x_scale", of_place), number(block, "y_scale", of_place),
            number(block, "width_scale", of_size), number(block, "height_scale", of_size)};
  }

  void read_retinanet(const Field& block) {
    allow_only(block,
               "name box_input class_input output in_width in_height x_scale y_scale width_scale "
               "height_scale score_converter anchor_param detection_output_param framework");
    result_.family = Family::retinanet;
    result_.boxes = Description::Boxes::raw;
    read_input_size(block, "in_width", "in_height");
    required(block, "box_input");
    read_heads(block);
    read_score_converter(block, Activation::sigmoid);
    result_.divisors = read_divisors(block, 1, 1);
    if (const Field& code = read_detection_output(block); code.value != "CENTER_SIZE")
      refuse(code, "{} is not supported: a RetinaNet takes CENTER_SIZE", code.value);
    const Field& anchors = required(block, "anchor_param");
    allow_only(anchors, "aspect_ratio octave_base_scale scales_per_octave");
    const Octaves octaves = read_octaves(anchors, "octave_base_scale", "aspect_ratio", 3);
    const bool is_mmdetection = lower_case(block.value_of("framework")) == "mmdetection";
    result_.anchors = is_mmdetection ? mmdetection_octaves(octaves) : efficientdet_octaves(octaves);
  }

  // Most of a pipeline config is about training, so only the blocks that decode are read.
  void read_tensorflow(const Field& block) {
    result_.family = Family::ssd;
    result_.boxes = Description::Boxes::raw;
    read_heads(block);
    const bool has_background = whole(block, "add_background_class", 1, 0) != 0;
    required(block, "num_classes");
    result_.classes = whole(block, "num_classes", 0) + (has_background ? 1 : 0);
    result_.background = has_background ? Background::first : Background::none;
    result_.counts_background = false;
    if (const Field* resizer = block.find("image_resizer")) {
      if (const Field* fixed = resizer->find("fixed_shape_resizer"))
        read_input_size(*fixed, "width", "height");
    }
    const Field& coder = required(block, "box_coder");
    allow_only(coder, "faster_rcnn_box_coder");
    result_.divisors = read_divisors(required(coder, "faster_rcnn_box_coder"), 10, 5);
    read_tensorflow_anchors(required(block, "anchor_generator"));

    const Field& after = required(block, "post_processing");
    allow_only(after, "batch_non_max_suppression score_converter");
    read_score_converter(after, Activation::none);
    if (const Field* suppression = after.find("batch_non_max_suppression")) {
      allow_only(*suppression,
                 "score_threshold iou_threshold max_detections_per_class max_total_detections "
                 "use_static_shapes");
      result_.selection = {number(*suppression, "score_threshold", 0, 0, 1),
                           number(*suppression, "iou_threshold", 0.6F, 0, 1),
                           whole(*suppression, "max_total_detections", 100, 1, most_detections)};
    }
  }

  void read_tensorflow_anchors(const Field& generator) {
    allow_only(generator, "ssd_anchor_generator multiscale_anchor_generator");
    if (const Field* pyramid = generator.find("multiscale_anchor_generator")) {
      allow_only(*pyramid, "min_level max_level anchor_scale aspect_ratios scales_per_octave");
      const auto first = static_cast<int>(whole(*pyramid, "min_level", 3, 1, 16));
      const auto last = static_cast<int>(whole(*pyramid, "max_level", 7, 1, 16));
      if (last < first) refuse(*pyramid, "has its max_level below its min_level");
      result_.anchors = tensorflow_octaves(
          read_octaves(*pyramid, "anchor_scale", "aspect_ratios", 2), first, last);
      return;
    }
    const Field& rule = required(generator, "ssd_anchor_generator");
    allow_only(
        rule,
        "num_layers min_scale max_scale scales aspect_ratios interpolated_scale_aspect_ratio "
        "reduce_boxes_in_lowest_layer");
    SsdScales scales{numbers(rule, "scales"), required_numbers(rule, "aspect_ratios"),
                     number(rule, "interpolated_scale_aspect_ratio", 1, 0),
                     whole(rule, "reduce_boxes_in_lowest_layer", 1, 0) != 0};
    if (scales.scales.empty()) {
      scales.scales =
          evenly_spaced(number(rule, "min_scale", 0.2F), number(rule, "max_scale", 0.95F),
                        whole(rule, "num_layers", 6, 1, 16));
    }
    if (scales.scales.size() > 16 || scales.aspect_ratios.size() > most_anchors)
      refuse(rule, "has more than 16 scales or {} aspect_ratios", most_anchors);
    result_.anchors = tensorflow_ssd_anchors(scales);
    // Joined heads do not show their grids. TensorFlow's SSDs begin at 16, and halve from there.
    for (size_t i = 0; result_.heads.empty() && i < scales.scales.size(); ++i)
      result_.anchors->strides.push_back(static_cast<float>(16 << i));
  }

  static constexpr size_t most_anchors = 256;  // In one cell.

  const std::string& path_;
  Description result_;
};

}  // namespace

Description read_meta_architecture(const std::string& path) {
  return MetaArchitectureReader(path).read(caffe::parse_prototxt(read_text(path), path));
}

}  // namespace lamina::core::detector
