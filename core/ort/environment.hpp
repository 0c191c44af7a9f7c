#pragma once

#include <functional>
#include <set>
#include <string>

#include "core/ort/cache.hpp"
#include "core/ort/helper_sessions.hpp"
#include "core/ort/settings.hpp"
#include "core/toolchain/feedback.hpp"

namespace lamina::ort {

// What all the graphs of one session are compiled with.
struct Environment {
  Settings settings;
  core::Registry registry;
  std::set<std::string> own_operators;  // ONNX Runtime cannot run them.
  HelperSessions helpers;
  Cache cache;
  core::Feedback feedback;
};

}  // namespace lamina::ort
