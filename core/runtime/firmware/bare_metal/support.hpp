// What the C API needs of the files that stand in for the C++ library.
//
// All of them are linked into one object with the runtime and the plugins, in which only the C API
// stays global (see LaminaFirmware.cmake). So the application keeps its own `new`, malloc() and
// exceptions, if it has any.
#pragma once

#include <utility>

#include "core/runtime/firmware/heap.hpp"

namespace lamina::core {

// Serves `new` and malloc().
extern Heap* current_heap;
// While this is set, it serves them first, for as long as it has room.
extern Heap* idle_heap;

// Calls body() with its allocations in `memory`, and returns the most bytes that those took.
template <class Body>
size_t allocating_in(std::span<std::byte> memory, const Body& body) {
  Heap heap(memory);
  Heap* const outer = std::exchange(current_heap, &heap);
  body();
  current_heap = outer;
  return heap.high_water();
}

// The message of a failure to allocate. Its address tells it from all others.
extern const char out_of_memory[];

// Leaves the call of the C API at once. An attempt() on the way could not even word the failure.
[[noreturn]] void fail_for_memory();

}  // namespace lamina::core
