#include "core/artifact/artifact.hpp"
#include "core/toolchain/compiler/option_values.hpp"
#include "core/toolchain/data/paths.hpp"
#include "core/toolchain/tidl/frames.hpp"

namespace lamina::core::tidl {
namespace {

// A net's sizes are fixed when it is imported.
void compare_sizes(KeyFile& file, const std::optional<ImageShape>& net, size_t input) {
  for (const auto& [key, extent] :
       {std::pair("inHeight", &ImageShape::height), {"inWidth", &ImageShape::width}}) {
    const int64_t given = file.integer(key, -1, INT32_MAX, input).value_or(-1);
    if (net && given > 0 && given != *net.*extent) {
      file.refuse(key, text("the net was imported with ", *net.*extent, ", not ", given));
    }
  }
  // TI's own file for its digit classifier gives more channels than that net has.
  const int64_t channels = file.integer("inNumChannels", -1, INT32_MAX, input).value_or(-1);
  if (net && channels > 0 && channels != net->channels) {
    file.approximate("inNumChannels",
                     text("the net has ", net->channels, ", and frames are read so"));
  }
}

std::vector<Source> sources_of(const FrameData& data) {
  std::vector<Source> sources;
  for (const std::string& path : data.paths) {
    Source& source = sources.emplace_back(Source{.path = path});
    if (data.format.empty()) continue;
    source.kind = data.format == "list" ? Source::Kind::list : Source::Kind::raw;
    if (data.format != "list" && data.format != "raw")
      source.raw_dtype = parse_frame_type(data.format);
  }
  return sources;
}

}  // namespace

Inference translate_inference(const Request& request) {
  KeyFile file(request);
  Inference result;
  file.require("netBinFile", "the net that tidl import wrote");
  result.net_file = file.input_path(file.word("netBinFile"));
  std::vector<InputSpec> inputs;
  try {
    inputs = input_specs(load_artifact(result.net_file).graph);
  } catch (const Error&) {
    // Running it says why. The keys are judged all the same.
  }
  const size_t input_count = std::max<size_t>(inputs.size(), 1);
  for (size_t i = 0; i < input_count; ++i) {
    compare_sizes(file, inputs.empty() ? std::nullopt : image_shape(inputs[i]), i);
  }

  const FrameData data = translate_data(file, input_count);
  result.random_data = data.format == "random";
  if (!result.random_data) file.require("inData", "the frames to run");
  result.data = sources_of(data);
  result.frames = data.count;
  file.ignore("preProcType", "raw frames go in as they are, and images as the net was imported");
  for (const Source& source : result.data) result.settings.push_back({"calib", "", source.path});
  if (!data.format.empty()) result.settings.push_back({"calib-format", "", data.format});

  result.out_file = file.output_path("outData");
  file.approximate(
      "outData", "it gets each frame's outputs, dense and in the model's types: float32 as a rule");
  const int64_t post_processing = file.integer("postProcType", 0, INT32_MAX).value_or(0);
  result.classifies = post_processing == 1;
  if (post_processing > 1) file.ignore("postProcType", "nothing is drawn: outData has the outputs");

  const int64_t level = file.integer("writeTraceLevel", 0, 3).value_or(0);
  const std::string enabled = file.word("enableTrace");
  result.traces_integers = level > 0 || enabled == "1" || enabled == "true";
  result.traces_floats = level == 3;
  for (const char* key : {"writeTraceLevel", "enableTrace"}) {
    if (result.traces_integers) file.approximate(key, "traces are .npy files under trace/");
  }
  file.finish(result);
  return result;
}

}  // namespace lamina::core::tidl
