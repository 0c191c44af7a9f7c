// Arm's MPS3 board with the AN547 image: a Cortex-M55 that addresses all of its memory.
#include "board.hpp"

#include "semihosting.hpp"

namespace board {
namespace {

constexpr uintptr_t coprocessor_access = 0xE000ED88;
constexpr uintptr_t counter_control = 0x58100000, counter_value = 0x58101000;

[[noreturn]] void fault() {
  semihosting::print("error the core took a fault\n");
  semihosting::exit(1);
}

}  // namespace

// Under `-icount shift=5`, QEMU takes 32 ns for each instruction. The system counter ticks at
// 32 MHz. On the real board this would be a time, and not a count.
std::optional<uint64_t> instructions() {
  uint32_t high = 0, low = 0;
  do {
    high = reg(counter_value + 4);
    low = reg(counter_value);
  } while (high != reg(counter_value + 4));
  return (uint64_t{high} << 32 | low) * 1000 / 1024;
}

const lamina_port* port() { return nullptr; }

uint64_t dma_bytes() { return 0; }

extern "C" {

extern char stack_top[];

[[noreturn]] void reset() {
  reg(coprocessor_access) = 0xF << 20;  // Turns on the floating-point unit and Helium.
  asm volatile("dsb; isb" ::: "memory");
  reg(counter_control) = 1;
  start();
}

// The first stack pointer, then the handlers of reset, NMI and hard faults.
[[gnu::section(".vectors"), gnu::used]] constexpr struct {
  void* stack;
  void (*handlers[3])();
} vectors{stack_top, {reset, fault, fault}};
}

}  // namespace board
