// The artifacts in stored/. Beside each NAME.lam is NAME.bits, with its inputs and then its outputs
// as they were when it was made. A model with state is run three times on those inputs, and has the
// last run's outputs and then its states. Files there are added, and never changed.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/artifact/artifact.hpp"
#include "core/registry/registry.hpp"

namespace lamina::testing {

struct Stored {
  core::Artifact artifact;
  std::vector<core::Array> inputs, outputs;
};

std::vector<std::string> stored_names();
Stored load_stored(const std::string& name);
void store(const Stored& stored, const std::string& name);

// "conv: Conv from opset 1, int8, revision 1"
std::string kernel_name(const core::Plugin& plugin, const core::LayerType& type,
                        const lamina_kernel& kernel);
std::set<std::string> kernels_of(const core::Graph& graph);
// The built-in kernels that no stored artifact runs.
std::set<std::string> kernels_not_stored();

}  // namespace lamina::testing
