// Errors cross the C interfaces as text, never as exceptions.
#pragma once

#include <lamina/abi/base.h>

#include <cstdio>
#include <string>

#include "core/base/attempt.hpp"

namespace lamina::core {

// Returns the text that a plugin or a port wrote before it failed. The text must have been empty
// before the call.
inline std::string reason_in(lamina_error& error) {
  error.text[sizeof error.text - 1] = '\0';
  return error.text[0] == '\0' ? "it gave no reason" : error.text;
}

// Wraps the body of a function that a plugin or a port calls, and turns an exception into a status
// and a text. `error` may be null.
template <class Body>
lamina_status guarded(lamina_error* error, const Body& body) {
  lamina_status status = LAMINA_OK;
  attempt(body, [&](const char* fault) {
    if (error != nullptr) std::snprintf(error->text, sizeof error->text, "%s", fault);
    status = LAMINA_FAILED;
  });
  return status;
}

}  // namespace lamina::core
