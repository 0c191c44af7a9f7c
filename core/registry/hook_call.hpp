// How the files that implement Layer call a hook.
#pragma once

#include <vector>

#include "core/registry/abi_error.hpp"
#include "core/registry/abi_node.hpp"
#include "core/registry/layer.hpp"
#include "core/registry/sized.hpp"

namespace lamina::core {

// `body` takes a lamina_error* and returns a status. It may also check the answer, and fail.
template <class Call>
void Layer::call(const char* hook, const Call& body) const {
  lamina_error error;
  error.text[0] = '\0';
  lamina_status status = LAMINA_FAILED;
  const auto call_body = [&] {
    try {
      status = body(&error);
    } catch (const std::exception&) {
      throw;
    } catch (...) {
      fail("it threw something that is no std::exception");
    }
  };
  attempt(call_body, [&](const char* fault) { blame(hook, fault); });
  if (status != LAMINA_OK) blame(hook, reason_in(error));
}

// A callback for a hook's sink, which appends each answer to a list in the sink's context. Answers
// are checked after the hook has returned, so that no exception passes through the plugin.
template <auto list, class Answers, class T>
void collect(void* context, const T* answer) {
  (static_cast<Answers*>(context)->*list).push_back(read_sized(answer));
}

inline Dims checked_shape(const lamina_shape& shape, DType dtype) {
  check(shape.rank >= 0 && shape.rank <= max_rank, "it gave rank {}, but ranks are from 0 to {}",
        shape.rank, max_rank);
  byte_count(dtype, shape);
  return shape;
}

}  // namespace lamina::core
