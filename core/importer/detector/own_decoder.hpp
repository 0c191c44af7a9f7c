// SSDs from TensorFlow and Caffe end in a decoder of their own, which has their anchors but reads
// all heads in f32 and writes lists in its own form. cut_own_decoder() takes it off.
#pragma once

#include "core/importer/detector/detector.hpp"

namespace lamina::core::detector {

// Converts the anchors that such a decoder was given to a Detector's table. Caffe lists the
// divisors beside them, which go into the description.
Array read_anchor_table(const std::vector<float>& values, Size input, Description& description);

}  // namespace lamina::core::detector
