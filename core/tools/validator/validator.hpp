// `lamina plugin check` holds a plugin's library to what the ABI and its own hooks promise.
//
// It tests *specimens*, which are nodes with values for their inputs, from the layers' examples or
// from a model. A specimen first runs whole, which gives the reference result. It then runs in
// *trials*, each with some *stresses*: liberties that the ABI allows an executor, such as small
// tiles, odd strides or scratch memory that holds garbage (trial.hpp). The result must not change,
// and must also be what the layer's traits claim (checks.hpp). A broken promise becomes a
// *finding*, which names the hook, the problem and a fix. What could not be tried is an *omission*.
//
// The library runs in a child process, so a crash or a hang is a finding like any other. Every
// random choice follows from the seed, so each finding has a command that replays it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/registry/registry.hpp"

namespace lamina::core {

struct CheckedModel {
  std::string path;
  Graph graph;                  // As imported, with fixed shapes.
  std::vector<Array> inputs;    // The inputs that are missing here get random values.
  std::vector<Array> expected;  // The expected values of the first outputs, in f32.
  // The flags that named these files, for the command that replays a finding.
  std::vector<std::string> arguments;
};

struct CheckOptions {
  std::string library;
  PluginSearch search;  // Where to find the other layers that examples and models need.
  std::string layer;    // Only the layers of this type, or the rewrite of this name.
  int example = -1;     // Only this one of each layer's examples.
  std::string node;     // An example to try instead of those.
  std::optional<CheckedModel> model;  // Its nodes are tried instead of any example.
  uint64_t seed = 1;
  // How many tilings of each node the portable kernel gets. Each instruction set gets half as many.
  int trials = 12;
  int timeout_seconds = 10;  // For one run of one node.
  std::string reference;     // A plugin, usually a Python file, whose results the layers must give.
};

struct Finding {
  std::string layer;  // Empty for the library as a whole.
  int example = -1;
  std::string node;  // The example's text.
  std::string hook, problem, fix;
  std::string circumstances;  // Precision, instruction set and tiling.
};

// Something that may be right or wrong, because the check had no means to tell.
struct Omission {
  std::string layer, what, remedy;
};

struct CheckReport {
  int64_t nodes = 0, runs = 0;
  std::vector<Finding> findings;
  std::vector<Omission> omissions;
  int64_t compared = 0;  // How many nodes gave the reference's result.
};

CheckReport check_plugin(const CheckOptions& options);

// The command that shows the finding again.
std::string replay_command(const CheckOptions& options, const Finding& finding);
std::string to_text(const CheckOptions& options, const CheckReport& report);

}  // namespace lamina::core
