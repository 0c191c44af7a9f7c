// What compile() can be asked for. Flags, config files, TIDL's files and Python's keywords all
// become a list of *settings*, which are keys and values as text. One table, option_specs(), gives
// the settings their meaning, so that every front end has the same options, defaults and messages.
//
// To add an option, add a field to CompileOptions and a row to that table, and list its keyword in
// `Options` of the Python package. Its flag and its key in config files follow from the row.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/compiler/passes/passes.hpp"
#include "core/importer/import.hpp"
#include "core/importer/output_format.hpp"
#include "core/io/samples.hpp"
#include "core/quantizer/quantize.hpp"

namespace lamina::core {

struct InputOptions {
  std::optional<Dims> shape;
  Preprocessing preprocessing;
  // The keys that the user set. For the others, the model's own preprocessing applies.
  std::set<std::string> given;
  // These describe a camera's frames, and so need --input-format.
  DType frame_dtype = DType::u8;
  int64_t frame_width = 0, frame_height = 0;  // 0 means the model's own size.
  // They are applied when an image file is made into a frame.
  std::vector<float> frame_mean, frame_scale;
};

struct DetectorOptions {
  std::string name;  // A family, or the path of a description. Empty if nothing is to be decoded.
  // These replace what the description says.
  std::optional<float> score_threshold, iou_threshold;
  std::optional<int64_t> max_detections;
};

struct CompileOptions {
  // The model's path, or only its name in messages if `model_bytes` holds the model.
  std::string model;
  Blob model_bytes;
  ImportOptions import;

  std::vector<std::string> cut_inputs, cut_outputs;
  std::vector<Source> bindings;
  std::vector<std::pair<std::string, std::string>> states;  // Each is an input and an output.
  InputOptions all_inputs;
  // Each entry is complete: it already includes what `all_inputs` says.
  std::map<std::string, InputOptions> named_inputs;
  OutputFormat all_outputs;
  // These are complete too. The key is an output's name, or its number as in "#0".
  std::map<std::string, OutputFormat> named_outputs;
  DetectorOptions detector;
  bool argmax = false;

  // Empty for auto: with samples, each layer gets the precision that it needs, and without them the
  // model keeps the precision that it has.
  std::optional<Precision> precision;
  bool mixed = false;
  std::optional<double> max_slowdown;
  Effort effort = Effort::best;
  // The default applies only on a target that gains from weight bundles.
  Bundles bundles = Bundles::where_harmless;
  std::vector<LayerOverride> overrides;
  bool require_exact = false;

  std::vector<Source> calibration;
  // Takes the place of `calibration`, for a caller that computes the samples itself.
  Samples samples;
  int64_t calibration_count = 0;  // 0 means all samples.
  bool random_calibration = false;

  DisabledPasses disabled_passes;
  std::string dump_graphs;  // A folder, or empty.

  std::string target = "host";
  int threads = 1;

  const InputOptions& of_input(const std::string& name) const {
    return named_inputs.contains(name) ? named_inputs.at(name) : all_inputs;
  }
};

struct Setting {
  std::string key;   // The flag's name without the dashes.
  std::string name;  // The input, output or layers that the setting is for. Empty if it is for all.
  std::string value;   // "true" or "false" for a switch.
  std::string origin;  // Where it was written, as in "net.yaml:3". Empty for a flag.
};

struct OptionSpec {
  enum Trait : unsigned {
    repeats = 1,   // Each value is added to the others.
    is_named = 2,  // It takes [NAME=]VALUE.
    is_path = 4,
    shapes_graph = 8,  // It matters to a model that is only inspected.
  };

  const char* key;
  const char* value;  // What help calls the value. Empty for a switch.
  unsigned traits;
  const char* help;
  void (*apply)(CompileOptions&, const Setting&);

  bool has(Trait trait) const { return (traits & trait) != 0; }
  bool is_switch() const { return *value == '\0'; }
};

const std::vector<OptionSpec>& option_specs();
// Finds an option whatever the letter case, and with _ standing for -. If there is none, the error
// suggests a similar key.
const OptionSpec& find_option(const std::string& key);

// Makes a setting from the text that follows a flag, which may begin with NAME=.
Setting make_setting(const std::string& key, const std::string& words,
                     const std::string& origin = "");

// Returns the config's settings without those that a flag replaces, followed by the flags.
std::vector<Setting> flags_over_config(std::vector<Setting> config,
                                       const std::vector<Setting>& flags);

// Throws Problems, with each value that is wrong.
CompileOptions parse_options(std::vector<Setting> settings);

}  // namespace lamina::core
