// The first Cortex-R5F of AMD's Versal. Its port is in zdma_port.cpp.
#include "board.hpp"

#include "semihosting.hpp"

namespace board {

std::optional<uint64_t> instructions() { return std::nullopt; }

extern "C" [[noreturn, gnu::used]] void fault() {
  semihosting::print("error the core took a fault\n");
  semihosting::exit(1);
}

// The core takes reset and its seven other exceptions at address 0, in the Arm instruction set.
// The caches stay off, so the port needs to clean or invalidate nothing.
asm(R"(
  .pushsection .vectors, "ax"
  .arm
  .global reset
  .type reset, %function
reset:
  b 1f
  .rept 7
  b 2f
  .endr
1:
  ldr sp, =stack_top
  mov r0, #(0xF << 20)        @ Grants access to the floating-point unit,
  mcr p15, 0, r0, c1, c0, 2
  isb
  mov r0, #(1 << 30)          @ and turns it on.
  vmsr fpexc, r0
  ldr pc, =start
2:
  ldr sp, =stack_top
  ldr pc, =fault
  .ltorg
  .thumb
  .popsection
)");

}  // namespace board
