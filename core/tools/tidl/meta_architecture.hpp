#pragma once

#include "core/tools/tidl/key_file.hpp"

namespace lamina::core::tidl {

// Translates metaArchType and metaLayersNamesList, with which TIDL replaces a detector's last
// layers by a decoder of its own. Returns the file for --detector, or an empty string if there is
// none. The file need not exist unless `must_exist`, so that a config can be translated away from
// its model.
std::string translate_meta_architecture(KeyFile& file, bool must_exist);

}  // namespace lamina::core::tidl
