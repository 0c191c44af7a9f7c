// `new` and malloc(), served from the caller's block.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "core/runtime/firmware/bare_metal/support.hpp"

namespace lamina::core {

Heap* current_heap = nullptr;
Heap* idle_heap = nullptr;

namespace {

void* allocate(size_t bytes, size_t alignment) {
  for (Heap* heap : {idle_heap, current_heap}) {
    if (void* part = heap == nullptr ? nullptr : heap->allocate(bytes, alignment)) return part;
  }
  fail_for_memory();
}

void release(void* part, size_t bytes) {
  if (idle_heap != nullptr) idle_heap->release(part, bytes);
  if (current_heap != nullptr) current_heap->release(part, bytes);
}

size_t& size_before(void* part) {
  return *reinterpret_cast<size_t*>(static_cast<std::byte*>(part) - Heap::granule);
}

}  // namespace
}  // namespace lamina::core

using lamina::core::Heap;

// Containers and `delete` say how large a part was, so parts need no header. The few that are
// deleted without a size stay until the whole heap is dropped, which is after each group.
void* operator new(size_t bytes) { return lamina::core::allocate(bytes, Heap::granule); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return lamina::core::allocate(bytes, static_cast<size_t>(alignment));
}
void operator delete(void* part, size_t bytes) noexcept { lamina::core::release(part, bytes); }
void operator delete(void* part, size_t bytes, std::align_val_t) noexcept {
  lamina::core::release(part, bytes);
}
void operator delete(void*) noexcept {}
void operator delete(void*, std::align_val_t) noexcept {}
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return operator new(bytes); }

extern "C" {

void* malloc(size_t bytes) {
  bytes = std::min(bytes, SIZE_MAX - Heap::granule);
  void* part = static_cast<std::byte*>(operator new(bytes + Heap::granule)) + Heap::granule;
  lamina::core::size_before(part) = bytes;
  return part;
}

void free(void* part) {
  if (part == nullptr) return;
  size_t& bytes = lamina::core::size_before(part);
  operator delete(&bytes, bytes + Heap::granule);
}

void* calloc(size_t count, size_t size) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
  return std::memset(malloc(bytes), 0, bytes);
}

void* realloc(void* part, size_t bytes) {
  void* moved = malloc(bytes);
  if (part != nullptr) std::memcpy(moved, part, std::min(bytes, lamina::core::size_before(part)));
  free(part);
  return moved;
}
}
