// A target describes a processor: its compute units, its memories from the nearest to the external
// one, its DMA engine, and the application core beside it. The scheduler plans for a target, and
// the simulator models it. Both take their times from cost_model.hpp.
//
// A target is data, read from a YAML file, so that a new device needs no code. The built-in targets
// are the .yaml files in this folder, which CMakeLists.txt lists and compiles in. An artifact
// stores its target's text, and so can be simulated without the file. docs/targets.md explains each
// key.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "lamina/dtype.hpp"

namespace lamina::core {

class Layer;
struct BoundStep;

// The figures of one compute unit that the cost model uses.
struct ComputeUnit {
  double clock_mhz = 1000;
  std::array<double, 3> macs_per_cycle{4, 16, 8};  // By Precision.
  int64_t matrix_depth = 1, matrix_columns = 1;
  double vector_bytes = 16, lane_bytes = 1;
  double efficiency = 1, vector_efficiency = 1;
  double layer_cycles = 0, tile_cycles = 0, result_cycles = 0;
};

struct Target {
  static constexpr size_t most_memories = 8;

  struct Memory {
    std::string name;
    int64_t size = 0;
    double bytes_per_cycle = 0;
  };
  struct Dma {
    int channels = 2, dimensions = 2;
    double setup_cycles = 100;
    double list_entry_cycles = 8;  // The least time for each descriptor of a list.
    int alignment = 1;
    double unaligned_bytes_per_cycle = 1;  // The rate at which a core copies what is not aligned.
  };
  // What the compute units can run: a layer of one of the plugins or one of the operators, at one
  // of the precisions. If neither plugins nor operators are named, all are meant, and likewise for
  // the precisions.
  struct Repertoire {
    std::vector<std::string> plugins, layers;
    std::vector<Precision> precisions;
  };

  std::string name, description;
  ComputeUnit unit;
  // There are this many such units. Each has its own nearest memory and DMA channels.
  int units = 1;
  double sync_cycles = 1000;  // Starting several units on a group, and waiting for all of them.
  Repertoire runs;
  // The nearest memory, which kernels address, comes first, and the external memory last.
  std::vector<Memory> memories;
  Dma dma;
  bool symmetric_activations = false;
  // The default is the host's, so that a model gets the same weights for both.
  bool weight_bundles = true;
  // Whether the nearest memory is a cache. If so, a layer that does not fit it causes no warning.
  bool cached = false;
  std::optional<ComputeUnit> application_core;
  std::vector<std::string> assumed;  // The keys whose figures have no published source.
  std::string text;                  // The file that this was read from.

  int external() const { return static_cast<int>(memories.size()) - 1; }
  // The nearest memory that may hold whole tensors, which all the compute units must reach.
  int first_shared() const { return units > 1 ? 1 : 0; }
  int channel_count() const { return units * dma.channels; }
  // Whether the step can run on a compute unit. If not, it needs the application core.
  bool accelerates(const BoundStep& step) const;
  bool accelerates(const Layer& layer, bool is_copy = false) const;
  double milliseconds(double cycles) const { return cycles / unit.clock_mhz / 1000; }
};

// Whether a word of `runs.layers` names that operator, by its type or as "domain::type".
bool names_operator(const std::string& word, const std::string& domain, const std::string& type);

// Error messages begin with `origin`, and name the key and the line.
Target parse_target(const std::string& text, const std::string& origin);

// Takes a built-in target's name, in any letter case, or the path of a target file.
Target find_target(const std::string& name_or_path);
std::vector<Target> builtin_targets();

}  // namespace lamina::core
