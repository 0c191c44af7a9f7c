// Recovering from a failure, in code that firmware shares with Linux.
//
// Firmware has no exceptions. It is compiled so that no `catch` block ever runs, and a `throw`
// jumps straight to the innermost attempt() instead, without calling destructors. That loses
// nothing, since all that was allocated lies in the caller's memory. See
// runtime/firmware/bare_metal/.
#pragma once

#include <exception>

#include "lamina/firmware_limits.hpp"

namespace lamina::core {

// Only in firmware: returns null, or the message with which call(body) failed.
const char* failure_of(void (*call)(const void* body), const void* body);

// Calls body(). If that throws a Caught, calls recover(const char* message). Firmware does not tell
// one type of failure from another.
template <class Caught = std::exception, class Body, class Recover>
void attempt(const Body& body, const Recover& recover) {
#ifdef LAMINA_FIRMWARE
  const auto call = [](const void* erased) { (*static_cast<const Body*>(erased))(); };
  if (const char* message = failure_of(call, &body)) recover(message);
#else
  try {
    body();
  } catch (const Caught& fault) {
    recover(fault.what());
  }
#endif
}

}  // namespace lamina::core
