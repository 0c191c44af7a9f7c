// Frames that have the network's size and hold its channels as numbers, of any type. ONNX's own
// layers reorder and normalize them.
#pragma once

#include "core/importer/builder.hpp"
#include "core/importer/camera/camera.hpp"

namespace lamina::core {

// Whether the frame's integers are the network's input as they are, at some scale and zero point.
// They then cost no layer and no rounding. `encoding` is the QDQ encoding that the model wants for
// its input, if any.
bool is_input_already(const CameraInput& camera, const std::optional<QdqEncoding>& encoding);

// Adds the layers from the frame to real values of the shape [N, C, H, W].
TensorId normalize_plain_frame(Builder& builder, TensorId frame, const CameraInput& camera,
                               const std::optional<QdqEncoding>& encoding);

// Adds a layer that only moves values, so that its output keeps the QDQ encoding of its input.
TensorId emit_view(Builder& builder, const std::string& name, const char* type,
                   std::vector<TensorId> inputs, std::vector<Attribute> attributes = {});

}  // namespace lamina::core
