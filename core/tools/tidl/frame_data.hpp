// The keys that name frames, and the reading of those as TI's test bench does it:
//   - A raw file is planar, whatever the net takes. With several inputs, it holds them in turn.
//   - Integers in a raw file are the frame's own. Floats are real values, as an image's pixels are.
//   - A list has a column for each input. Then may come a label, or a segmenter's ground truth.
#pragma once

#include "core/tools/tidl/key_file.hpp"

namespace lamina::core::tidl {

FrameData translate_data(KeyFile& file, size_t input_count);

// Whether the frames are to be made of image files.
bool holds_images(const FrameData& data);

// Whether --calib reads these files as TIDL does. `as_stored` says that the values in raw files are
// frames as they are, with no conversion.
bool suits_calib(const FrameData& data, bool as_stored);
bool takes_raw_as_stored(const FrameData& data, const std::vector<InputSpec>& inputs);
// The value for --calib-format, or null if the files' extensions decide.
const char* calib_format(const FrameData& data);

struct Frames {
  std::vector<Source> sources;
  // One for each line of a list that has labels. If empty, any labels come from the sources.
  std::vector<int64_t> labels;
  std::vector<std::string> masks;  // One for each line of a list that names a ground-truth image.
};
Frames open_frames(const FrameData& data, const std::vector<InputSpec>& inputs);

}  // namespace lamina::core::tidl
