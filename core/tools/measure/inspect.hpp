#pragma once

#include <string>
#include <vector>

#include "core/artifact/artifact.hpp"
#include "core/base/json.hpp"
#include "core/registry/registry.hpp"

namespace lamina::core {

struct Inspection {
  struct Io {
    std::string name;
    DType dtype = DType::unknown;
    Dims shape;
    // The strides are in bytes. They and `bytes` are set only if the whole shape is known.
    Dims strides;
    int64_t bytes = 0;
    // The type of the quantized integers that the values are, or are converted from or to.
    DType raw_dtype = DType::unknown;
    float scale = 0;
    int32_t zero_point = 0;
    std::optional<Preprocessing> preprocessing;  // Set for an artifact's input that takes images.
  };
  struct LayerRow {
    std::string name, op;
    std::string plugin;     // Empty if none accepts the layer.
    std::string precision;  // "none" for arithmetic on indices.
    bool exact = false;
    std::optional<Dims> shape;  // The shape of the first output.
    int64_t macs = 0, weight_bytes = 0, output_bytes = 0;
    std::vector<std::string> fused;
  };

  std::vector<Io> inputs, outputs, states;
  std::vector<LayerRow> layers;
  std::vector<MemoryUse> memory;  // Empty, like the target, for a model that is not compiled.
  std::string target;
  std::optional<Accuracy> accuracy;
  std::string detector;  // How its heads are decoded, in words. Empty for any other model.
  std::vector<std::string> problems;  // Why it cannot be compiled, or run with these plugins.

  std::vector<std::string> inexact_layers() const;
  // The names of the Python files that run some of the layers.
  std::vector<std::string> python_files() const;
};

Inspection inspect(const Artifact& artifact, const Registry& registry);
// Inspects a model that is not compiled, in the state in which try_resolve() leaves it.
Inspection inspect(const Graph& graph, const Registry& registry);

Json to_json(const Inspection& inspection);
Json to_json(const std::vector<MemoryUse>& memory);

// The preprocessing in words, as in "rgb, stretch, antialias, mean 127.5, scale 0.0078125".
std::string describe(const Preprocessing& preprocessing);

}  // namespace lamina::core
