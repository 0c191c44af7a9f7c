// Puts layers in front of a model, so that it takes a camera's frames.
//
// Frames of bytes go through one layer, lamina::ReadFrame, which converts their colours, resizes
// them, and applies the mean and scale by a table. Frames of other types are never resized or
// encoded, and plain_frames.hpp makes ONNX's own layers for them.
#pragma once

#include "core/io/image_input.hpp"

namespace lamina::core {

struct CameraInput {
  InputSpec network;  // The model's own input, with the preprocessing that an image would get.
  ImageShape shape;   // Its axes, read as those of images.

  Preprocessing::Format format = Preprocessing::Format::planar;
  DType dtype = DType::u8;  // The type of the frame's elements.
  Dims frames;              // Their batch, channels, height and width, whatever their own axes are.
};

// The input keeps its name and becomes the frame, with the shape that frame_formats.hpp gives.
void add_camera_input(Graph& graph, int input, const CameraInput& camera);

}  // namespace lamina::core
