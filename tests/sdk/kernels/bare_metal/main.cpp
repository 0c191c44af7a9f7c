// Runs seeded random convolutions on the core's own micro-kernels, and compares them with the
// definition. It reports as the example does, in lines of a name and a value.
#include <cstdlib>
#include <new>

#include "kernels/in_place/library.hpp"
#include "random_trials.hpp"
#include "runner.hpp"
#include "semihosting.hpp"
#include "vector_loops.hpp"

extern "C" char pool_begin[], pool_end[];

namespace {

// Memory is freed only between trials, all at once.
char* unused = pool_begin;

void* take(size_t bytes, size_t alignment) {
  char* first = unused + (-reinterpret_cast<uintptr_t>(unused) & (alignment - 1));
  if (bytes > static_cast<size_t>(pool_end - first)) {
    semihosting::print("error the test ran out of memory\n");
    semihosting::exit(1);
  }
  unused = first + bytes;
  return first;
}

}  // namespace

void* operator new(size_t bytes) { return take(bytes, 8); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return take(bytes, static_cast<size_t>(alignment));
}
void operator delete(void* /*memory*/) noexcept {}
void operator delete(void* /*memory*/, size_t /*bytes*/) noexcept {}
void operator delete(void* /*memory*/, std::align_val_t /*alignment*/) noexcept {}

namespace lamina::testing {
namespace {

struct Kind {
  const char* name;
  Shape (*choose)(Dice&);
};

// The sizes lie on both sides of a vector, a block of channels and the im2col buffer.
constexpr Kind kinds[] = {
    {"matrices",
     [](Dice& dice) {
       const bool is_deep = dice.one_in(4);
       return Shape{1, dice.between(1, is_deep ? 620 : 40), dice.between(1, is_deep ? 9 : 70)};
     }},
    {"windows of one pixel",
     [](Dice& dice) {
       return Shape{dice.one_of({1, 1, 2}),
                    dice.between(1, 36),
                    dice.one_of({3, 4, 8, 20}),
                    random_dims(2, 5, dice),
                    {1, 1},
                    dice.one_in(2)};
     }},
    {"3 x 3 windows",
     [](Dice& dice) {
       return Shape{1,
                    dice.one_of({1, 3, 16, 17, 40}),
                    dice.one_of({2, 4, 5, 8}),
                    random_dims(2, 7, dice),
                    {3, 3},
                    dice.one_in(2)};
     }},
    {"any windows and groups",
     [](Dice& dice) {
       const int64_t rank = dice.one_of({1, 2, 2, 3});
       return Shape{dice.one_of({1, 1, 3}), dice.one_of({1, 2, 7, 13}), dice.one_of({1, 2, 4}),
                    random_dims(rank, 12 / rank, dice), random_dims(rank, 9 - 2 * rank, dice)};
     }},
    {"windows beyond the buffer",
     [](Dice& dice) {
       return dice.one_in(2) ? Shape{1, 2, 2, {300}, {dice.between(280, 300)}}
                             : Shape{1, 1, 2, {19, 4}, {dice.between(15, 20), 17}};
     }},
    {"depthwise", [](Dice& dice) {
       const bool is_wide = dice.one_in(4);
       return Shape{dice.between(2, is_wide ? 80 : 26), 1, 1, random_dims(2, is_wide ? 4 : 7, dice),
                    dice.one_in(2) ? Dims{3, 3} : random_dims(2, 7, dice)};
     }}};

constexpr unsigned seeds = 40;
unsigned trials = 0;

bool passes(const Kind& kind) {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    Dice dice(seed);
    for (const auto make : {int8_trial, int8_trial, int8_trial, int16_trial, float_trial}) {
      unused = pool_begin;
      ++trials;
      const Trial trial = make(kind.choose(dice), dice);
      const std::string fault =
          fault_in(trial, by_definition(trial), kernels::in_place_library<true, true, true>(),
                   Isa::scalar, dice);
      if (fault.empty()) continue;
      semihosting::print(text("error ", kind.name, ", seed ", seed, ": ", fault, "\n").c_str());
      return false;
    }
  }
  return true;
}

bool vector_loops_pass() {
  Dice dice(0);
  const char* fault = nullptr;
  for (unsigned trial = 0; trial < seeds && fault == nullptr; ++trial)
    fault = fault_in_vector_loops(dice);
  if (fault != nullptr) semihosting::print(text("error vector loops: ", fault, "\n").c_str());
  return fault == nullptr;
}

}  // namespace
}  // namespace lamina::testing

int main() {
  int failures = lamina::testing::vector_loops_pass() ? 0 : 1;
  for (const auto& kind : lamina::testing::kinds) failures += lamina::testing::passes(kind) ? 0 : 1;
  semihosting::print(lamina::text("trials ", lamina::testing::trials, "\n").c_str());
  return failures;
}
