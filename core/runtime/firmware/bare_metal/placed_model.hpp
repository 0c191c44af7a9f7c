// A model in the caller's block, which is laid out like this:
//
//   | the model's own state | arena | the group that is running | groups that stay loaded ... |
//
// While a model is verified the arena is idle, so that work has all of the block but the first
// part.
#pragma once

#include "core/runtime/firmware/bare_metal/support.hpp"
#include "core/runtime/firmware/streamed_model.hpp"
#include "lamina/firmware.h"

namespace lamina::core {

class PlacedModel : public StreamedModel {
 public:
  // `loaded` learns the size of the block, as far as that becomes known before a failure.
  static PlacedModel* load(const lamina_firmware_options& options, lamina_firmware& loaded);

  void run();
  // Between runs, this is where messages are made.
  std::span<std::byte> work() const { return work_; }

 private:
  // How a group is run. It is a SingleCall if it has idle bytes, which are counted from the arena.
  struct Way {
    uint32_t idle_offset = 0, idle_bytes = 0;
    Part* kept = nullptr;  // Set if it stays loaded.
  };
  enum class Purpose : uint8_t { measure, run };

  PlacedModel(const StoredArtifact& stored, const lamina_port* port);
  void find_ways(bool has_port);
  size_t visit(int group, std::span<std::byte> idle, std::span<std::byte> work, Purpose purpose);
  void visit_single_call(int group, std::span<std::byte> idle, Purpose purpose);
  void keep_groups(std::span<std::byte> least, std::span<std::byte> spare);

  std::vector<Way> ways_;
  std::byte* arena_ = nullptr;
  std::span<std::byte> work_;
};

}  // namespace lamina::core
