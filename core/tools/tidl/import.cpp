#include <algorithm>

#include "core/base/paths.hpp"
#include "core/base/words.hpp"
#include "core/driver/inputs.hpp"
#include "core/tools/tidl/frame_data.hpp"
#include "core/tools/tidl/frames.hpp"
#include "core/tools/tidl/meta_architecture.hpp"
#include "core/tools/tidl/outputs.hpp"

namespace lamina::core::tidl {
namespace {

bool contains(const std::string& words, std::string_view part) {
  return lower_case(words).find(part) != std::string::npos;
}

class ImportTranslator {
 public:
  explicit ImportTranslator(const Request& request) : file_(request) {}

  Import translate() {
    translate_model();
    translate_inputs();
    for (const Input& input : graph_.inputs) disregard_data_layer(input);
    translate_precision();
    translate_method();
    translate_ends();
    translate_device();
    translate_files();
    file_.finish(result_);
    return std::move(result_);
  }

 private:
  void set(const char* key, const std::string& value, const std::string& name = "") {
    result_.settings.push_back({key, name, value});
  }
  bool is_tda2() const { return file_.dialect() == Dialect::tda2; }

  void translate_model() {
    file_.require("inputNetFile", "the model");
    result_.model = file_.input_path(file_.word("inputNetFile"));
    set("model", result_.model);

    const std::string type = file_.word("modelType"), extension = extension_of(result_.model);
    const bool is_other = extension == ".onnx" || extension == ".tflite";
    const bool says_caffe = type.empty() || type == "0" || contains(type, "caffe");
    const bool says_other =
        type == "2" || type == "3" || contains(type, "onnx") || contains(type, "lite");
    if (!says_caffe && !says_other && !is_other) {
      file_.refuse(
          "modelType",
          type == "1" || contains(type, "tensorflow") || contains(type, "tf")
              ? "TensorFlow's frozen graphs are not read: convert the model to TFLite or ONNX"
              : "the types are 0 Caffe, 1 TensorFlow, 2 ONNX and 3 TFLite");
    }
    is_caffe_ = extension == ".prototxt" || (says_caffe && !is_other);
    is_tflite_ = extension == ".tflite" || (!is_other && (type == "3" || contains(type, "lite")));
    if (file_.has("modelType") && is_caffe_ != says_caffe)
      file_.approximate("modelType", "the file's content decides");

    if (!is_caffe_) {
      if (file_.is_on("randParams"))
        file_.ignore("randParams", "only Caffe nets take random weights");
      file_.ignore("inputParamsFile", "this model holds its own weights");
    } else if (file_.is_on("randParams")) {
      set("random-weights", "true");
      file_.ignore("inputParamsFile", "randParams is 1");
    } else {
      file_.require("inputParamsFile", "the .caffemodel, unless randParams is 1");
      set("weights", file_.input_path(file_.word("inputParamsFile")));
    }
    try {
      graph_ = import_model(result_.model, {.random_weights = is_caffe_});
    } catch (const Error&) {
      // compile() will report why. Until then, the keys are translated as far as they can be
      // without the model.
    }
  }

  void translate_precision() {
    const int64_t weight_bits = file_.integer("numParamBits", 4, 32).value_or(8);
    const int64_t feature_bits = is_tda2() ? 8 : file_.integer("numFeatureBits", 8, 32).value_or(8);
    const int64_t widest = is_tda2() ? 8 : std::max(weight_bits, feature_bits);
    const int64_t bits = widest > 16 ? 32 : widest > 8 ? 16 : 8;
    if (weight_bits != bits) {
      file_.approximate("numParamBits",
                        fmt::format("weights have {} bits{}{}", bits,
                                    bits < 32 ? ", with a scale for each channel" : "",
                                    bits == 8 ? ", or more where accuracy needs it" : ""));
    }
    if (!is_tda2() && feature_bits != bits)
      file_.approximate("numFeatureBits", fmt::format("features have {} bits", bits));

    const bool may_mix = bits == 8 && !is_tda2();
    const std::vector<double> factor =
        may_mix ? file_.numbers("mixedPrecisionFactor") : std::vector<double>{};
    const bool mixes = !factor.empty() && factor[0] > 1;
    // TIDL's plain 8 bits become Lamina's default precision. Without data the default would leave
    // the model in f32, so int8 is then asked for by name.
    const bool has_data =
        !result_.data.paths.empty() || result_.data.format == FrameData::Format::random;
    if (mixes || bits > 8 || !has_data) {
      set("precision", mixes ? "mixed" : bits == 8 ? "int8" : bits == 16 ? "int16" : "f32");
    }
    if (mixes) set("max-slowdown", fmt::format("{:g}", factor[0]));
    for (const char* key : {"outputFeature16bitNamesList", "params16bitNamesList"}) {
      if (!may_mix) break;
      for (const std::string& name : file_.names(key))
        set("layer-precision", "int16", layer_that_writes(name));
      file_.approximate(key, "these layers get 16-bit features and weights");
    }
  }

  // TIDL names a layer by its output, and Lamina by its node.
  std::string layer_that_writes(const std::string& name) const {
    for (const Node& node : graph_.nodes) {
      for (const TensorId id : node.outputs) {
        if (id != no_tensor && graph_[id].name == name) return node.name;
      }
    }
    return name;
  }

  void translate_method() {
    if (file_.integer("quantizationStyle", 0, 6).value_or(6) < 5) {
      file_.approximate("quantizationStyle",
                        "scales are static and calibrated, and weights have one for each channel");
    }
    if (const std::optional<int64_t> steps = file_.integer("calibrationOption", 0, INT32_MAX)) {
      set("effort", steps == 0 ? "fast" : "best");
      if (steps != 0) file_.approximate("calibrationOption", "every accuracy step is tried");
    }
    if (file_.integer("quantRoundAdd", 0, 100) != 50)
      file_.approximate("quantRoundAdd", "rounding is to the nearest");
    if (!file_.is_on("foldBnInConv2D"))
      file_.ignore("foldBnInConv2D", "layers are folded wherever they can be");
    if (!file_.is_on("preQuantizedModel"))
      file_.ignore("preQuantizedModel", "scales that a model has are always kept");
  }

  std::vector<ModelInput> model_inputs() {
    std::vector<std::string> names = file_.names("inDataNamesList");
    for (const std::string& name : names) set("input", name);
    if (names.empty()) {
      for (const Input& input : graph_.inputs) names.push_back(input.name);
    }
    if (names.empty()) names.emplace_back();

    std::vector<ModelInput> inputs;
    for (const std::string& name : names) {
      ModelInput& input = inputs.emplace_back(
          ModelInput{inputs.size(), names.size() > 1 ? name : "", {}, is_caffe_, is_tflite_});
      for (const Input& own : graph_.inputs) {
        if (own.name == name || graph_[own.tensor].name == name)
          input.shape = graph_[own.tensor].shape;
      }
    }
    return inputs;
  }

  // TI's tool prepares frames by its keys alone, whatever a Caffe net's data layer says.
  void disregard_data_layer(const Input& input) {
    const std::string name = graph_.inputs.size() > 1 ? input.name : "";
    const auto set_unless_given = [&](const char* key, const char* value) {
      const auto gives_it = [&](const Setting& setting) {
        return setting.key == key && (setting.name.empty() || setting.name == input.name);
      };
      if (std::none_of(result_.settings.begin(), result_.settings.end(), gives_it))
        set(key, value, name);
    };
    const Preprocessing& own = input.preprocessing;
    if (!own.mean.empty()) set_unless_given("mean", "0");
    if (!own.scale.empty()) set_unless_given("scale", "1");
    if (own.resize != Preprocessing::Resize::stretch) set_unless_given("resize", "stretch");
  }

  void translate_inputs() {
    std::vector<ModelInput> inputs = model_inputs();
    const FrameData& data = result_.data = translate_data(file_, inputs.size());
    bool takes_raw = true;
    int64_t channels = 0;
    for (ModelInput& input : inputs) {
      input.gets_images = holds_images(data);
      input.first_channel = channels;
      const InputTranslation translation = translate_input(file_, input);
      for (const Setting& setting : translation.settings) result_.settings.push_back(setting);
      takes_raw = takes_raw && translation.takes_raw;
      channels += std::max<int64_t>(translation.channels, 0);
    }
    if (data.count > 0) set("calib-count", fmt::format("{}", data.count));
    result_.converts_data = !suits_calib(data, takes_raw);
    if (result_.converts_data) return;
    for (size_t i = 0; i < data.paths.size(); ++i) set("calib", data.paths[i], inputs[i].name);
    if (const char* format = calib_format(data)) set("calib-format", format);
  }

  void translate_ends() {
    const std::string detector = translate_meta_architecture(file_, path_exists(result_.model));
    if (!detector.empty()) {
      set("detector", detector);
      file_.ignore("outDataNamesList", "metaLayersNamesList names the heads");
      for (const char* key :
           {"outElementType", "outElementSize", "outTensorScale", "outZeroPoint", "outLayout"})
        file_.ignore(key, "detections are float32");
      return;
    }
    const std::vector<std::string> names = file_.names("outDataNamesList");
    for (const std::string& name : names) set("output", name);
    const size_t count = names.empty() ? graph_.outputs.size() : names.size();
    for (const Setting& setting : translate_outputs(file_, count, is_tflite_)) {
      result_.settings.push_back(setting);
    }
  }

  void translate_device() {
    constexpr std::pair<const char*, const char*> targets[] = {
        {"tda4vm", "tda4vm"}, {"j721e", "tda4vm"}, {"am68pa", "tda4vm"}, {"am68a", "am68a"},
        {"j721s2", "am68a"},  {"am62a", "am62a"},  {"am67a", "am67a"},   {"j722s", "am67a"},
        {"am69a", "am69a"},   {"j784s4", "am69a"}, {"am57", "am57x-eve"}};
    const std::string device = file_.word("deviceName");
    if (device == "0") return set("target", "tda4vm");
    if (device == "-1") return;  // TIDL's default.
    for (const auto& [spelling, target] : targets) {
      if (contains(device, spelling)) return set("target", target);
    }
    file_.ignore("deviceName", "no built-in target is known by it: give --target");
  }

  void translate_files() {
    file_.require("outputNetFile", "the artifact to write");
    result_.net_file = file_.output_path("outputNetFile");
    result_.params_file = file_.output_path("outputParamsFile");
    if (!is_tda2() && !result_.params_file.empty()) result_.params_file += "1.bin";
    file_.approximate("outputParamsFile",
                      "it describes inputs and outputs, as JSON; the net file holds the weights");
  }

  KeyFile file_;
  Import result_;
  Graph graph_;  // Empty if the model cannot be read.
  bool is_caffe_ = false, is_tflite_ = false;
};

}  // namespace

Import translate_import(const Request& request) { return ImportTranslator(request).translate(); }

CompileOptions prepare_import(Import& translation, const Registry& registry, int threads,
                              const Feedback& feedback) {
  CompileOptions options = parse_options(translation.settings);
  options.threads = threads;
  if (translation.converts_data) {
    const OpenedModel model = open_model(options, registry);
    if (!model.problems.empty())
      throw Problems(options.model + " cannot be compiled", model.problems);
    options.calibration = open_frames(translation.data, input_specs(model.graph)).sources;
  }
  for (const Setting& setting : measure_output_scales(options, registry, feedback)) {
    find_option(setting.key).apply(options, setting);
    translation.settings.push_back(setting);
  }
  return options;
}

void annotate(Artifact& net, const Import& translation) {
  std::vector<std::string> names;
  for (const DType type : translation.data.raw_types) names.emplace_back(name_of(type));
  if (!names.empty()) net.metadata[raw_types_key] = joined(names, ",");
}

}  // namespace lamina::core::tidl
