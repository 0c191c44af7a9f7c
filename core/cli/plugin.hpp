#pragma once

#include "core/cli/command.hpp"

namespace lamina::cli {

Command plugin_new_command();
Command plugin_check_command();

}  // namespace lamina::cli
