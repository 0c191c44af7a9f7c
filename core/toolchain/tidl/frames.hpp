// The keys that describe inputs and their data, which importing and inferring share.
#pragma once

#include "core/toolchain/tidl/key_file.hpp"

namespace lamina::core::tidl {

struct FrameData {
  std::vector<std::string> paths;  // One for each input.
  std::string format;              // As --calib-format has it. Empty: by extension.
  int64_t count = 0;               // 0: all.
};
FrameData translate_data(KeyFile& file, size_t input_count);

// What is known of a model's input before the keys are applied.
struct ModelInput {
  size_t index = 0;
  std::string name;           // Empty if the model is not there.
  std::optional<Dims> shape;  // -1 for what is open.
  bool is_caffe = false;
};

// Its size, the type and layout of its frames, and what is done to them.
std::vector<Setting> translate_input(KeyFile& file, const ModelInput& input);

}  // namespace lamina::core::tidl
