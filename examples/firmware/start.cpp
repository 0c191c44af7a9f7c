// From reset to main(), without the C library's start-up code.
#include <algorithm>

#include "board.hpp"
#include "semihosting.hpp"

// image.ld defines these.
extern "C" {
extern uint32_t data_image[], data_begin[], data_end[], bss_begin[], bss_end[];
extern uint32_t stack_bottom[], stack_top[];
extern void (*const constructors_begin[])(), (*const constructors_end[])();
}

// C++ does not let a program call main() by that name.
int program() asm("main");

namespace board {
namespace {

constexpr uint32_t untouched = 0x57AC57AC;

}  // namespace

void start() {
  std::copy_n(data_image, data_end - data_begin, data_begin);
  std::fill(bss_begin, bss_end, 0);
  uint32_t* in_use = nullptr;
  asm volatile("mov %0, sp" : "=r"(in_use));
  for (volatile uint32_t* word = stack_bottom; word < in_use; ++word) *word = untouched;
  std::for_each(constructors_begin, constructors_end, [](void (*construct)()) { construct(); });
  semihosting::exit(program());
}

uint32_t stack_high_water() {
  const uint32_t* lowest =
      std::find_if(stack_bottom, stack_top, [](uint32_t word) { return word != untouched; });
  return (stack_top - lowest) * sizeof *lowest;
}

}  // namespace board
