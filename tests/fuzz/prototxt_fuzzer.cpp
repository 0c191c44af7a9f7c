#include "tests/fuzz/harness.hpp"

void lamina::fuzz::try_input(std::string_view bytes) {
  compile_and_run({.model = "fuzzed.prototxt",
                   .model_bytes = exact_copy(bytes),
                   .import = {.random_weights = true}});
}
