#pragma once

#include <string>
#include <string_view>

namespace lamina::core {

enum class Format { onnx, tflite, prototxt, caffemodel };

// Content decides; where it cannot, the extension does. Fails for a file that is empty, a Git LFS
// pointer or in another format, saying what it is.
Format detect_format(std::string_view bytes, const std::string& path);

}  // namespace lamina::core
