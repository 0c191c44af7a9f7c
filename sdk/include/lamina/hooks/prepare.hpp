#pragma once

#include <cstdint>
#include <new>

#include "lamina/abi/prepare.h"
#include "lamina/dtype.hpp"

namespace lamina {

// void prepare(Host& host): the one hook that may change the layer.
class Host {
 public:
  explicit Host(const lamina_host& host) : host_(host) {}

  Isa isa() const { return Isa{host_.isa}; }
  int64_t cache_bytes() const { return host_.cache_bytes; }

  // Zeroed, aligned to 64 bytes, and valid for as long as the layer lives.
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
