#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "lamina/abi/prepare.h"
#include "lamina/dtype.hpp"

namespace lamina {

// The argument of `void prepare(Host& host)`, the only hook that may change the layer. See
// abi/prepare.h.
class Host {
 public:
  explicit Host(const lamina_host& host) : host_(host) {}
  const lamina_host& abi() const { return host_; }

  Isa isa() const { return Isa{host_.isa}; }
  int64_t cache_bytes() const { return host_.cache_bytes; }
  // The extents of the first pass's tiles if a stored plan has fixed them, or else null.
  const lamina_shape* planned_tile() const {
    return host_.size > offsetof(lamina_host, planned_tile) ? host_.planned_tile : nullptr;
  }
  // Says that the prepared kernel also takes slices of a reduction, as the portable one does.
  void takes_slices() const {
    if (host_.size > offsetof(lamina_host, takes_slices) && host_.takes_slices != nullptr)
      *host_.takes_slices = true;
  }

  // The memory is zeroed, aligned to 64 bytes, and valid for as long as the layer lives.
  template <class T>
  T* allocate(int64_t count) {
    void* memory = host_.allocate(host_.context, count * int64_t{sizeof(T)});
    if (memory == nullptr) throw std::bad_alloc();
    return static_cast<T*>(memory);
  }

 private:
  const lamina_host& host_;
};

}  // namespace lamina
