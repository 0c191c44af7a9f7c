#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/base/array.hpp"
#include "core/target/target.hpp"

namespace lamina::core {

// A device's memories, and what each of their bytes holds. Bytes that hold nothing are poisoned, so
// a kernel that reads them gives wrong bits.
class Memories {
 public:
  // A byte is `dead` outside every live buffer, and `unwritten` inside one until it gets a value.
  // It is `arriving` or `leaving` while a transfer to it or from it has not completed.
  enum class State : uint8_t { dead, unwritten, valid, arriving, leaving };
  // Returns a set of states as a bit mask.
  static constexpr unsigned any_of(std::initializer_list<State> states) {
    unsigned set = 0;
    for (const State state : states) set |= 1U << static_cast<unsigned>(state);
    return set;
  }

  // Without `checks`, the memories only supply addresses. Their bytes are never touched, so they
  // take up none of the host's memory.
  Memories(const Target& target, bool checks)
      : target_(target), checks_(checks), banks_(target.memories.size() + target.units - 1) {}

  // Allocates that many bytes of a memory, or returns null if the target's memory is smaller.
  // Each compute unit has a memory 0 of its own.
  std::byte* provide(int level, int unit, int64_t bytes);
  // Constants and the application's buffers count as external memory.
  void share(const void* data, int64_t bytes, bool writable);
  void poison_all();

  // Returns the index of the memory that holds the address. Any other address counts as external.
  int level_of(const void* address) const;
  // Whether the address lies in that memory, as that compute unit has it.
  bool is_in(const void* address, int level, int unit) const;
  // Names an address for messages, as in "l2+0x1a40", or "l2[1]+0x1a40" with several units.
  std::string name(const void* address) const;

  // Fails unless the bytes lie in one memory and are each in one of the states. `access` begins the
  // message.
  void require(const void* data, int64_t bytes, unsigned states, bool writes,
               std::string_view access) const;
  void mark(const void* data, int64_t bytes, State state);

  // These three catch a kernel that writes where it may not. remember() takes a snapshot of a
  // unit's nearest memory, excuse() marks bytes that were allowed to change, and first_change()
  // returns the first other byte that has changed, or null.
  void remember(int unit);
  void excuse(const void* data, int64_t bytes);
  const std::byte* first_change() const;

 private:
  struct Bank {
    Blob bytes;  // With a guard on either side.
    std::vector<State> states;
    std::byte* begin = nullptr;
    int64_t size = 0;
  };
  struct Shared {
    const std::byte* end;
    bool writable;
  };
  const Bank* bank_of(const void* address) const;
  size_t index_of(int level, int unit) const {
    return level == 0 ? unit : target_.units - 1 + level;
  }

  const Target& target_;
  bool checks_;
  std::vector<Bank> banks_;  // Each unit's nearest memory, and then the shared ones.
  std::map<const std::byte*, Shared> shared_;
  std::vector<std::byte> remembered_;
  const Bank* watched_ = nullptr;  // The bank that was remembered.
};

}  // namespace lamina::core
