// What the program needs of a board. Each board's folder defines these, and has its memory map.
#pragma once

#include <cstdint>
#include <optional>

struct lamina_port;

namespace board {

// The instructions executed so far, where the board can count them.
std::optional<uint64_t> instructions();

// The port to the board's scratchpad and DMA engine, or null if the core does all the work.
const lamina_port* port();

// The bytes that the DMA engine has moved so far, by its own count.
uint64_t dma_bytes();

inline volatile uint32_t& reg(uintptr_t address) {
  return *reinterpret_cast<volatile uint32_t*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// These two are the same for all boards, and are in start.cpp. The board's reset handler calls
// start(), which readies the memory and calls main().
extern "C" [[noreturn]] void start();
// The most bytes of stack that have been in use.
uint32_t stack_high_water();

}  // namespace board
