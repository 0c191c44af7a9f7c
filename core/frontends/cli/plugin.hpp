#pragma once

#include "core/frontends/cli/commands.hpp"

namespace lamina::cli {

void add_plugin_new_command(CLI::App& plugin);
void add_plugin_check_command(CLI::App& plugin);
void add_plugin_used_command(CLI::App& plugin);

}  // namespace lamina::cli
