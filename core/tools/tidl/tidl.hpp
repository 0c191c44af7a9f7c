// Translates the config files of TI's Deep Learning library (TIDL). docs/tidl.md maps the keys.
//
// An *import* file says how to compile a model into a *net*, which here is an artifact. An
// *inference* file says how to run a net on *frames*, which are its inputs as a camera gives them.
// Both come in two *dialects*, for TDA2 and for TDA4.
//
// A translation yields ordinary settings of compile(), so TIDL's files have no compiler of their
// own. No key is dropped in silence: each is reported as honoured, approximated or ignored, or else
// the file is refused. All the faults of a file are reported at once.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/artifact/artifact.hpp"
#include "core/base/json.hpp"
#include "core/driver/options.hpp"
#include "core/registry/registry.hpp"

namespace lamina::core::tidl {

enum class Dialect { tda2, tda4 };
enum class KeyStatus { honoured, approximated, ignored };
const char* name_of(Dialect dialect);
const char* name_of(KeyStatus status);

struct Request {
  std::string path;
  // From --key value on the command line.
  std::vector<std::pair<std::string, std::string>> overrides;
  std::optional<Dialect> dialect;  // If empty, the file's keys decide.
};

struct Key {
  std::string name, value;
  std::string origin;  // Where it was written, as in "import.txt:3".
  KeyStatus status = KeyStatus::ignored;
  std::string note;
  bool is_unknown = false;
};

// The frames that a file names. frame_data.hpp says how they are read.
struct FrameData {
  enum class Format { by_extension, raw, list, raw_list, random };

  size_t input_count = 1;
  std::vector<std::string> paths;  // One for all inputs, or one for each.
  Format format = Format::by_extension;
  // The type of each input's values in raw files. If empty, they have the frames' types.
  std::vector<DType> raw_types;
  int64_t count = 0;  // How many frames to use. 0 means all.
};

struct Translation {
  Dialect dialect = Dialect::tda4;
  std::vector<Key> keys;
  std::vector<Setting> settings;  // What the keys say, as settings of compile().
  FrameData data;
  // Whether the frames must be converted, because --calib would read their files differently than
  // TIDL does. No setting names the files then.
  bool converts_data = false;
  // The faults of the file. Reading the files that it names may add more.
  std::vector<std::string> problems;
};

struct Import : Translation {
  std::string model;
  std::string net_file;
  std::string params_file;  // Where to describe the inputs and outputs. May be empty.
};

struct Inference : Translation {
  std::string net_file;
  std::string out_file;  // May be empty.
  bool writes_real_values = false;
  // The net's inputs, with the preprocessing that this file asks for.
  std::vector<InputSpec> inputs;
  bool classifies = false, segments = false;
  std::string picture_folder;  // Where to draw boxes or classes. Empty if nothing is drawn.
  bool traces_integers = false, traces_floats = false;
};

// Both read the model or the net, if it exists, to learn what the file leaves out.
Import translate_import(const Request& request);
Inference translate_inference(const Request& request);

// Returns the options for compile(). It opens the frames, and adds the settings that depend on
// them, which are the scales of integer outputs.
CompileOptions prepare_import(Import& translation, const Registry& registry, int threads,
                              const Feedback& feedback);
// Stores the types of raw files in the net's metadata, where inference finds them. TIDL keeps them
// in its ioConfigFile.
void annotate(Artifact& net, const Import& translation);

inline constexpr char raw_types_key[] = "tidl.raw_types";  // In Artifact::metadata.

Json to_json(const Translation& translation);

}  // namespace lamina::core::tidl
