#include "tests/fuzz/harness.hpp"

void lamina::fuzz::try_input(std::string_view bytes) {
  compile_and_run({.model = "fuzzed.onnx", .model_bytes = exact_copy(bytes)});
}
