// Finds out whether code calls a function of libm whose result is not the same everywhere.
//
// IEEE 754 fixes the results of a few functions, such as sqrt() and floor(). Those of all others
// differ between C libraries, their releases and CPUs. The watch puts a breakpoint at the entry of
// each of the others, so it sees calls by any route: direct, through a pointer, or from another
// library.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace lamina::core {

// Runs `work` to its end, and returns the name of the first such function that it called. This
// patches libm and takes over SIGILL, so call it only in a process of Lamina's own, on one thread.
std::optional<std::string> first_inexact_call(const std::function<void()>& work);

}  // namespace lamina::core
