#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/toolchain/json.hpp"
#include "core/toolchain/runner.hpp"

namespace lamina::core {

struct EvalOptions {
  std::vector<Source> data;
  int64_t count = 0;            // Of samples to use. 0: all.
  std::vector<int64_t> labels;  // One for each row of the data, in place of those that it has.
  int64_t label_offset = 0;     // Added to each: 1 where class 0 is the background.
  Runner* against = nullptr;    // Its images get its own preprocessing.
};

// Of the first output. Shares are fractions.
struct Evaluation {
  struct Closeness {
    std::string name;
    double snr_db = 0;  // Infinite where the two are equal.
  };

  int64_t samples = 0;
  bool is_labelled = false;
  // How often the right class is the best, or among the best five. Without labels, the right class
  // is the other artifact's best.
  double top1 = 0, top5 = 0;
  // These need another artifact.
  std::optional<double> agreement, other_top1;
  std::vector<Closeness> outputs;
};

Evaluation evaluate(Runner& runner, const EvalOptions& options, const Feedback& feedback = {});

// A tensor file of integers, or text with an integer a line.
std::vector<int64_t> read_labels(const std::string& path);

Json to_json(const Evaluation& evaluation);

}  // namespace lamina::core
