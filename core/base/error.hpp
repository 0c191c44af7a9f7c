// base/ holds what any program needs and that knows nothing of networks: errors (this file),
// formatting (format.hpp), arrays (array.hpp), reading and writing files (files.hpp,
// output_file.hpp), threads (thread_pool.hpp), and living in another's process (process.hpp).
//
// Inside the core, a failure is an exception of type Error, raised by fail() or check(). Its
// message names the place, the cause and, where there is one, the remedy. Faults that are
// independent of each other are gathered into Problems, so that the user can mend them all in one
// go. Exceptions never cross a C interface: there they become a status and a text
// (registry/abi_error.hpp).
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "core/base/format.hpp"

namespace lamina::core {

// A failure that the user can mend. Its text is shown as it is, after "error: ".
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void vfail(fmt::string_view message_format, fmt::format_args args);

#ifdef LAMINA_BRIEF_REFUSALS

// Firmware compiles the checks of the hooks' answers like this. The same hooks have passed them
// when the model was compiled, so their texts are not worth the flash.
inline namespace brief {

[[noreturn, gnu::cold, gnu::noinline]] inline void fail_briefly() {
  vfail("what it gave is not valid; `lamina run` on Linux says why", {});
}
template <class... Args>
[[noreturn, gnu::always_inline]] inline void fail(const char*, const Args&...) {
  fail_briefly();
}
template <class... Args>
[[gnu::always_inline]] inline void check(bool condition, const char*, const Args&...) {
  if (!condition) fail_briefly();
}

}  // namespace brief

#else

// Throws an Error, as in fail("input {} has the shape {}", in_quotes(name), shape).
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<const Args&...> message_format,
                                                 const Args&... args) {
  vfail(message_format, fmt::make_format_args(args...));
}

template <class... Args>
void check(bool condition, fmt::format_string<const Args&...> message_format, const Args&... args) {
  if (!condition) [[unlikely]] {
    fail(message_format, args...);
  }
}

#endif

// Several faults that are reported at once. A fault's text may have several lines, and should not
// indent them.
class Problems : public Error {
 public:
  // The message is "<headline> (2 problems)", followed by the list. A headline is like "net.onnx
  // cannot be compiled".
  Problems(const std::string& headline, std::vector<std::string> list);
  const std::vector<std::string>& list() const { return list_; }

 private:
  std::vector<std::string> list_;
};

// Puts a user's text in double quotes, and escapes control characters so that it cannot forge a
// line of output.
std::string in_quotes(std::string_view name);

// Formats a size, as in "37 KiB" or "1.5 MiB".
std::string byte_size(int64_t bytes);

}  // namespace lamina::core
