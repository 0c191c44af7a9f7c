#include "core/artifact/artifact.hpp"
#include "core/base/words.hpp"
#include "core/driver/option_values.hpp"
#include "core/tools/measure/findings.hpp"
#include "core/tools/tidl/frame_data.hpp"
#include "core/tools/tidl/frames.hpp"

namespace lamina::core::tidl {
namespace {

// A net's sizes are fixed when it is imported, so the file's sizes can only be compared with them.
void compare_sizes(KeyFile& file, const std::optional<ImageShape>& net, size_t input) {
  for (const auto& [key, extent] :
       {std::pair("inHeight", &ImageShape::height), {"inWidth", &ImageShape::width}}) {
    const int64_t given = file.integer(key, -1, INT32_MAX, input).value_or(-1);
    if (net && given > 0 && given != *net.*extent) {
      file.refuse(key, fmt::format("the net was imported with {}, not {}", *net.*extent, given));
    }
  }
  // Another number of channels is tolerated, because TI's own file for its digit classifier gives
  // more channels than that net has.
  const int64_t channels = file.integer("inNumChannels", -1, INT32_MAX, input).value_or(-1);
  if (net && channels > 0 && channels != net->channels) {
    file.approximate("inNumChannels",
                     fmt::format("the net has {}, and frames are read so", net->channels));
  }
}

// Refuses the keys of TI's test bench that would change what is run or written, and that Lamina
// does not have.
void refuse_the_unsupported(KeyFile& file) {
  constexpr std::pair<const char*, const char*> switches[] = {
      {"compareRef",
       "outputs are not compared with TIDL's, whose bits differ: set it to 0, and name another "
       "outData"},
      {"startFrameIdx", "frames are read from the first: give a list that begins there"},
      {"inResizeMode", "images are resized by area only"}};
  for (const auto& [key, why] : switches) {
    if (file.integer(key, 0, INT32_MAX).value_or(0) != 0) file.refuse(key, why);
  }
  if (!file.word("meanImage").empty()) {
    file.refuse("meanImage", "no image is subtracted: give inMean when importing, or raw frames");
  }
  if (!file.word("inDimsFile").empty())
    file.refuse("inDimsFile", "a net's sizes are fixed when it is imported");
}

// `net` is absent if the net cannot be read.
void translate_post_processing(KeyFile& file, const std::optional<FindingReader>& net,
                               Inference& result) {
  const int64_t type = file.integer("postProcType", 0, INT32_MAX).value_or(0);
  result.classifies = type == 1;
  if (type > 3) {
    file.refuse("postProcType",
                fmt::format("{} is not supported: the types are 1 classification, 2 "
                            "detection and 3 segmentation",
                            type));
  } else if (type == 2 && net && !net->detects()) {
    file.ignore("postProcType",
                "nothing is drawn, since the net was imported without metaLayersNamesList");
  } else if (type == 3 && net && !net->segments()) {
    file.ignore("postProcType", "nothing is drawn, since the first output is no map of the image");
  } else if (type > 1) {
    result.segments = type == 3;
    const std::string out = file.output_path("outData");
    result.picture_folder = (out.empty() ? "outData" : out) + "_pictures";
    file.approximate("postProcType", "the pictures go to " + result.picture_folder);
  }
  if ((result.classifies || !result.picture_folder.empty()) &&
      file.integer("postProcDataId", 0, INT32_MAX).value_or(0) != 0) {
    file.refuse("postProcDataId",
                "only the first output is used: put this one first in outDataNamesList");
  }
}

}  // namespace

Inference translate_inference(const Request& request) {
  KeyFile file(request);
  Inference result;
  file.require("netBinFile", "the net that tidl import wrote");
  result.net_file = file.input_path(file.word("netBinFile"));
  std::vector<InputSpec>& inputs = result.inputs;
  std::vector<DType> raw_types;
  std::optional<FindingReader> findings;
  try {
    Artifact net = load_artifact(result.net_file);
    inputs = input_specs(net.graph);
    findings.emplace(net);
    for (const std::string& name : split(net.metadata[raw_types_key], ",")) {
      raw_types.push_back(parse_frame_type(name));
    }
  } catch (const Error&) {
    // Running the net will report why it cannot be loaded. The keys are checked all the same.
  }
  const size_t input_count = std::max<size_t>(inputs.size(), 1);
  for (size_t i = 0; i < input_count; ++i) {
    compare_sizes(file, inputs.empty() ? std::nullopt : image_shape(inputs[i]), i);
  }

  FrameData& data = result.data = translate_data(file, input_count);
  if (data.raw_types.empty()) data.raw_types = raw_types;
  if (data.format != FrameData::Format::random) file.require("inData", "the frames to run");
  if (file.dialect() == Dialect::tda2 && holds_images(data)) {
    for (InputSpec& input : inputs) apply_preprocessing_type(file, input);
  } else {
    file.ignore("preProcType", "raw frames go in as they are, and on TDA4 the net prepares images");
  }
  result.converts_data = !suits_calib(data, takes_raw_as_stored(data, inputs));
  if (!result.converts_data) {
    for (const std::string& path : data.paths) result.settings.push_back({"calib", "", path});
    if (const char* format = calib_format(data))
      result.settings.push_back({"calib-format", "", format});
  }
  refuse_the_unsupported(file);

  const int64_t writing = file.integer("writeOutput", 0, 2).value_or(1);
  result.writes_real_values = writing == 2;
  if (writing == 0) {
    file.ignore("outData", "writeOutput is 0");
  } else {
    result.out_file = file.output_path("outData");
    file.approximate("outData", "it gets each frame's outputs, dense and as the net gives them");
  }
  translate_post_processing(file, findings, result);

  const int64_t level = file.integer("writeTraceLevel", 0, 3).value_or(0);
  result.traces_integers = file.is_on("enableTrace") || level > 0;
  result.traces_floats = level == 3;
  for (const char* key : {"writeTraceLevel", "enableTrace"}) {
    if (result.traces_integers) file.approximate(key, "traces are .npy files under trace/");
  }
  file.finish(result);
  return result;
}

}  // namespace lamina::core::tidl
