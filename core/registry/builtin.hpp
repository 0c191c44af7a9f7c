// Tells the plugins that come with Lamina from those of its users.
#pragma once

#include <string>

#include "core/registry/plugin.hpp"

namespace lamina::core {

// The folder of this installation's own plugins.
std::string builtin_folder();

// Whether the plugin has one of Lamina's names, and lies in that folder or is linked into the
// program. Users may install theirs into the same folder, or build a changed copy of a built-in
// one.
bool is_builtin(const Plugin& plugin);

}  // namespace lamina::core
