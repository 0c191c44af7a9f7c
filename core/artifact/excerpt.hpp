// Reading an artifact in parts, for a core that lacks the RAM to hold all of its description.
//
// An excerpt is a small artifact of its own. It has one group of the plan, with just the steps,
// nodes, storages and tensors that this group uses, all numbered anew. So the code that verifies
// and executes whole artifacts serves excerpts as it is.
#pragma once

#include <span>
#include <vector>

#include "core/artifact/artifact.hpp"

namespace lamina::core {

// How much of each tensor and node is copied out of the file.
enum class Detail : uint8_t {
  all,
  verifying,  // Scales per channel stay in the file, and what only tools show is left out.
  running,    // So do names, and messages then lack those of tensors.
};

struct Excerpt {
  Artifact artifact;
  // For each of the excerpt's tensors, storages, inputs and outputs: its index in the file. A state
  // is an input and an output here, whose indices follow those of the application's.
  std::vector<int> tensors, storages, inputs, outputs;
};

// A .lam file that stays where it lies, such as in flash. It must not change while it is in use.
class StoredArtifact {
 public:
  // Checks the checksum and the form. `bytes` must be aligned to 64, and may go on past the file.
  explicit StoredArtifact(std::span<const std::byte> bytes);

  std::span<const std::byte> bytes() const { return file_; }
  int input_count() const;
  int output_count() const;
  int state_count() const;
  int memory_count() const;
  int step_count() const;
  int group_count() const;
  // These point into the file.
  const char* input_name(int index) const;
  const char* output_name(int index) const;
  const char* target_name() const;

  // Returns all inputs and outputs with their tensors, and a plan without groups.
  Excerpt interface() const;
  // Returns the storages and the plan, without the steps.
  Program outline() const;
  // With Detail::running nothing is verified, so the group must have been read in full before.
  Excerpt group(int index, Detail detail) const;

 private:
  std::span<const std::byte> file_;
};

}  // namespace lamina::core
