// All that `lamina report` shows: gathered as data, then drawn by one page.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/output_file.hpp"
#include "core/tools/diagnose/diff.hpp"
#include "core/tools/diagnose/differing_pictures.hpp"
#include "core/tools/diagnose/simulation.hpp"
#include "core/tools/measure/inspect.hpp"

namespace lamina::core {

// The values that a tensor has to hold: the other artifact's, if there is one. They are equalized
// as the tensor is, so that they can be set against its representable_range().
struct Distribution {
  double low = 0, high = 0;
  std::vector<int64_t> bins;  // Of equal width. None if no finite value was seen.
};

struct Report {
  struct Layer {
    Inspection::LayerRow facts;
    std::vector<int> sources;  // The layers that it reads from.
    Tensor tensor;             // Its first output, or that with the largest error of its own.
    std::optional<Diff::Row> error;
    Distribution values;
    double host_ms = 0, target_ms = 0;
  };
  // Bytes of a memory that are in use from one group to another, both included.
  struct Block {
    int memory = 0, first = 0, last = 0;
    int64_t offset = 0, bytes = 0;
    int layer = -1;  // The layer that writes the block.
    bool holds_tiles = false;
  };

  std::vector<Layer> layers;  // By node.
  std::vector<Diff::Row> outputs;
  std::vector<Block> blocks;
  Simulation simulation;
  std::optional<Accuracy> accuracy;  // As the artifact keeps it.
  int64_t samples = 0;
  int threads = 1;
  bool is_compared = false, has_real_inputs = false;
  bool has_decisions = false;  // As in Diff.
  std::vector<DifferingPicture> pictures;
};

// Measures and simulates the artifact, and compares it with `against` unless that is null.
// `class_names` is a file that names the classes in the pictures, and may be empty.
Report gather_report(const Artifact& artifact, const Artifact* against,
                     const std::vector<Source>& inputs, const Registry& registry, int threads,
                     const Feedback& feedback = {}, const std::string& class_names = "");

struct Advice {
  std::string text;
  std::string config;  // Lines for a config file, if any would help.
  int layer = -1;
};
// What the artifact says of its accuracy, in a sentence.
std::string verdict_of(const Report& report);

// Returns the advice, the most useful first. All overrides are in the config of a single item, so
// that the user can paste them at once.
std::vector<Advice> advise(const Report& report);
Json to_json(const std::vector<Advice>& advice);

// An HTML page that needs no other file.
std::string report_page(const Report& report, const std::string& title);

inline constexpr FileKind report_file{
    "a report of Lamina's", [](const std::string&, std::string_view head) {
      return head.find("<title>Lamina report</title>") != std::string_view::npos;
    }};

}  // namespace lamina::core
