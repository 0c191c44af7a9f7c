// An input is a prototxt, a zero byte, and the weights of that net.
#include "tests/fuzz/harness.hpp"

void lamina::fuzz::try_input(std::string_view bytes) {
  const size_t end = bytes.find('\0');
  if (end == std::string_view::npos) return;
  compile_and_run({.model = "fuzzed.prototxt",
                   .model_bytes = exact_copy(bytes.substr(0, end)),
                   .import = {saved_as("fuzzed.caffemodel", bytes.substr(end + 1))}});
}
