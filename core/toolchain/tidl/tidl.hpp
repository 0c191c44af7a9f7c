// The config files of TI's Deep Learning library, translated. docs/tidl.md maps the keys.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/toolchain/compiler/options.hpp"
#include "core/toolchain/json.hpp"

namespace lamina::core::tidl {

enum class Dialect { tda2, tda4 };
enum class Verdict { honoured, approximated, ignored };
const char* name_of(Dialect dialect);
const char* name_of(Verdict verdict);

struct Request {
  std::string path;
  std::vector<std::pair<std::string, std::string>> overrides;  // --key value
  std::optional<Dialect> dialect;                              // By default, told by the keys.
};

struct Key {
  std::string name, value;
  std::string origin;  // "import.txt:3"
  Verdict verdict = Verdict::ignored;
  std::string note;
};

struct Translation {
  Dialect dialect = Dialect::tda4;
  std::vector<Key> keys;
  std::vector<Setting> settings;  // The same in Lamina's options.
  std::vector<std::string>
      problems;  // Faults of the file. Reading the files that it names may add more.
};

struct Import : Translation {
  std::string model;
  std::string net_file;
  std::string params_file;  // For a description of inputs and outputs. May be empty.
};

struct Inference : Translation {
  std::string net_file;
  std::string out_file;  // May be empty.
  std::vector<Source> data;
  bool random_data = false;
  int64_t frames = 0;  // 0: all.
  bool classifies = false;
  bool traces_integers = false, traces_floats = false;
};

// Both look at the model or the net, if it is there, for what the file leaves out.
Import translate_import(const Request& request);
Inference translate_inference(const Request& request);

Json::Object to_json(const Translation& translation);

}  // namespace lamina::core::tidl
