// The port of the target versal-r5: a scratchpad in the on-chip memory, which the ZDMA engine
// fills.
//
// A channel of the engine walks two lists in memory, one of sources and one of destinations, whose
// entries are runs of adjacent bytes. So a two-dimensional transfer becomes an entry for each row.
// A channel works on one pair of lists at a time, and a transfer with more rows than the lists hold
// takes several turns.
#include <algorithm>
#include <cstring>

#include "board.hpp"
#include "lamina/port.h"

namespace board {
namespace {

// These must agree with the target file.
constexpr uintptr_t scratchpad = 0xFFFC0000;
constexpr int64_t scratchpad_bytes = 64 * 1024;
constexpr int channel_count = 4;

// Offsets of a channel's registers.
enum Register : uintptr_t {
  control_0 = 0x110,
  status = 0x11C,
  source_list = 0x158,
  destination_list = 0x160,
  total_bytes = 0x188,
  control_2 = 0x200,
};
constexpr uint32_t use_lists = 1 << 6, enable = 1, last_entry = 2 << 3;
constexpr uint32_t state_mask = 3, state_done = 0, state_failed = 3;

struct alignas(16) Entry {
  uint32_t address, address_high, bytes, control;
};

struct Channel {
  static constexpr int64_t most_rows = 32;
  Entry sources[most_rows], destinations[most_rows];
  int64_t last_ticket;
};
Channel channels[channel_count];
uint64_t bytes_moved = 0;

volatile uint32_t& reg(int channel, Register offset) {
  return board::reg(0xFFA80000 + channel * 0x10000 + offset);
}

// The engine must see what the core has written, and the core what the engine has.
void barrier() { asm volatile("dsb" ::: "memory"); }

// Waits until the channel is idle, and adds up the engine's own count of bytes.
lamina_status finish(int channel, lamina_error* error) {
  uint32_t state = 0;
  do {
    state = reg(channel, status) & state_mask;
  } while (state != state_done && state != state_failed);
  barrier();
  const uint32_t counted = reg(channel, total_bytes);
  reg(channel, total_bytes) = counted;  // Writing a one clears a bit.
  bytes_moved += counted;
  if (state == state_done) return LAMINA_OK;
  std::strcpy(error->text, "the ZDMA engine reported a bus error");
  return LAMINA_FAILED;
}

// Fills a list with `rows` runs, from the row `first` on. Pitches may be negative or zero.
void describe(Entry* list, const void* data, int64_t pitch, int64_t first, int64_t rows,
              int64_t row_bytes) {
  for (int64_t row = 0; row < rows; ++row) {
    const char* run = static_cast<const char*>(data) + (first + row) * pitch;
    list[row] = {reinterpret_cast<uintptr_t>(run), 0, static_cast<uint32_t>(row_bytes),
                 row + 1 == rows ? last_entry : 0};
  }
}

void* memory(void*, int32_t index, int64_t bytes) {
  return index == 0 && bytes <= scratchpad_bytes ? reinterpret_cast<void*>(scratchpad) : nullptr;
}

lamina_status start_transfer(void*, int32_t index, const lamina_transfer* transfer, int64_t* ticket,
                             lamina_error* error) {
  Channel& channel = channels[index];
  const int64_t row_bytes = transfer->count[0];
  const int64_t all_rows = transfer->dimensions == 1 ? 1 : transfer->count[1];
  for (int64_t first = 0; first < all_rows; first += Channel::most_rows) {
    if (finish(index, error) != LAMINA_OK) return LAMINA_FAILED;
    const int64_t rows = std::min(all_rows - first, Channel::most_rows);
    describe(channel.sources, transfer->source, transfer->source_pitch[1], first, rows, row_bytes);
    describe(channel.destinations, transfer->destination, transfer->destination_pitch[1], first,
             rows, row_bytes);
    barrier();
    reg(index, control_0) = use_lists;
    reg(index, source_list) = reinterpret_cast<uintptr_t>(channel.sources);
    reg(index, destination_list) = reinterpret_cast<uintptr_t>(channel.destinations);
    reg(index, control_2) = enable;
  }
  *ticket = ++channel.last_ticket;
  return LAMINA_OK;
}

// Only a channel's last transfer can still be under way.
lamina_status wait(void*, int32_t index, int64_t ticket, lamina_error* error) {
  return ticket < channels[index].last_ticket ? LAMINA_OK : finish(index, error);
}

constexpr lamina_port zdma_port{.size = sizeof zdma_port,
                                .memory = memory,
                                .start = start_transfer,
                                .wait = wait,
                                .target = "versal-r5"};

}  // namespace

const lamina_port* port() { return &zdma_port; }

uint64_t dma_bytes() { return bytes_moved; }

}  // namespace board
