// What a model and a context offer for a camera's frames: planes that lie apart, and crops.
#include <algorithm>
#include <cstring>

#include "core/base/address_space.hpp"
#include "core/runtime/executor.hpp"
#include "core/runtime/model.hpp"

namespace lamina::core {
namespace {

static_assert(sizeof(ImageFit) == 8 * sizeof(int64_t) && FramePlanes::most == LAMINA_MAX_PLANES);

// An input that takes frames.
struct FrameInput {
  FrameInput(const Graph& graph, int index) : input(input_at(graph, index)) {
    const Tensor& tensor = graph[input.tensor];
    const std::optional<Dims> images = images_in(how().format, tensor.shape);
    planes = frame_planes(how().format, tensor.shape);
    if (planes.count == 0 || tensor.shape.product() == 0) {
      fail("input {} takes no frames of a camera: compile the model with --input-format",
           in_quotes(input.name));
    }
    whole = {0, 0, (*images)[3], (*images)[2]};
    element_bytes = size_of(tensor.dtype);
  }

  static const Input& input_at(const Graph& graph, int index) {
    check(index >= 0 && index < std::ssize(graph.inputs), "there is no input {}: the model has {}",
          index, graph.inputs.size());
    return graph.inputs[index];
  }
  const Preprocessing& how() const { return input.preprocessing; }
  int64_t row_bytes(int plane) const {
    return planes[plane].shape.slice(2).product() * element_bytes;
  }

  const Input& input;
  FramePlanes planes;
  Rect whole;
  int64_t element_bytes = 1;
};

// How the steps of a program use an input.
struct FrameUse {
  bool is_read_whole = false;
  TensorId placement = no_tensor;
};

FrameUse use_of(const BoundProgram& program, int input) {
  const Graph& graph = program.artifact().graph;
  FrameUse use;
  for (const BoundStep& bound : program.steps()) {
    for (size_t i = 0; i < bound.flow.operands.size(); ++i) {
      const Place& place = bound.step->places[i];
      if (place.storage == Place::none) continue;
      const Storage& storage = program.storages()[place.storage];
      if (storage.kind != Storage::Kind::input || storage.index != input) continue;
      use.is_read_whole |= plane_of(graph, input, place, bound.flow.operands[i]) < 0;
      if (bound.placement != no_tensor && graph[bound.placement].is_constant())
        use.placement = bound.placement;
    }
  }
  return use;
}

TensorId placement_of(const Model& model, int input) {
  const TensorId placement = use_of(model.program(), input).placement;
  check(placement != no_tensor, "no layer of the model crops the frames of input {}", input);
  return placement;
}

}  // namespace

lamina_frame Model::frame(int input) const {
  const FrameInput frames(artifact_.graph, input);
  lamina_frame described{sizeof described,
                         name_of(frames.how().format),
                         static_cast<int32_t>(frames.whole.width),
                         static_cast<int32_t>(frames.whole.height),
                         frames.how().scales_frames(),
                         frames.planes.count};
  for (int plane = 0; plane < frames.planes.count; ++plane) {
    described.rows[plane] = frames.planes[plane].shape[1];
    described.row_bytes[plane] = frames.row_bytes(plane);
  }
  return described;
}

ImageFit Model::fit(int input, const std::optional<Rect>& crop) const {
  const FrameInput frames(artifact_.graph, input);
  const Preprocessing& how = frames.how();
  const Rect whole = frames.whole, part = crop.value_or(whole);
  if (!how.scales_frames()) {
    if (!crop) return fit_of({}, whole, whole.height, whole.width);
    fail("input {} takes no crops: compile the model with --frame-size",
         in_quotes(frames.input.name));
  }
  const bool is_empty = part.width <= 0 || part.height <= 0;
  if (is_empty || part.left < 0 || part.top < 0 || part.width > whole.width - part.left ||
      part.height > whole.height - part.top) {
    fail("the crop of {}x{} pixels at left {}, top {} {} the {}x{} frame of input {}", part.width,
         part.height, part.left, part.top, is_empty ? "takes nothing of" : "reaches outside",
         whole.width, whole.height, in_quotes(frames.input.name));
  }
  return fit_of(how, part, how.fitted_height, how.fitted_width);
}

Artifact Model::cropped(int input, const Rect& crop, Artifact artifact) const {
  const ImageFit placement = fit(input, crop);
  artifact.graph[placement_of(*this, input)].data = Blob::copy_of(&placement, sizeof placement);
  return artifact;
}

void Context::bind_planes(int index, std::span<const lamina_plane> planes) {
  constexpr int64_t largest_plane = int64_t{1} << 40;
  const FrameInput frames(model_->artifact().graph, index);
  // The name is quoted only for a refusal, since binding a frame should not allocate.
  const auto name = [&] { return in_quotes(frames.input.name); };
  if (std::ssize(planes) != frames.planes.count) {
    fail("the {} frames of {} have {} {}, not {}", name_of(frames.how().format), name(),
         frames.planes.count, frames.planes.count == 1 ? "plane" : "planes", planes.size());
  }
  if (frames.planes[0].shape[0] != 1)
    fail("input {} takes a batch of frames, which must be bound as one buffer", name());

  std::array<BoundBuffer, FramePlanes::most> buffers;
  for (int i = 0; i < frames.planes.count; ++i) {
    const int64_t pitch = planes[i].pitch, row_bytes = frames.row_bytes(i);
    const Dims& shape = frames.planes[i].shape;
    if (planes[i].data == nullptr) fail("plane {} of {} is NULL", i, name());
    if (pitch > -row_bytes && pitch < row_bytes) {
      fail("plane {} of {} has a pitch of {} bytes, but its rows have {}", i, name(), pitch,
           row_bytes);
    }
    if (pitch > largest_plane / shape[1] || pitch < -largest_plane / shape[1] ||
        std::abs(pitch) * shape[1] > largest_object_bytes) {
      fail("plane {} of {} has a pitch of {} bytes, which spans too much memory", i, name(), pitch);
    }
    const auto first = reinterpret_cast<uintptr_t>(planes[i].data);
    const int64_t to_last = pitch * (shape[1] - 1);
    buffers[i] = {static_cast<std::byte*>(const_cast<void*>(planes[i].data)),
                  {0, pitch, shape[3], 1},
                  first + static_cast<uintptr_t>(std::min<int64_t>(to_last, 0)),
                  first + static_cast<uintptr_t>(std::max<int64_t>(to_last, 0) + row_bytes)};
  }

  if (frames.planes.count == 1) {
    const int64_t pitch = planes[0].pitch, element = frames.element_bytes;
    const Dims strides = frames.how().format == Preprocessing::Format::planar
                             ? Dims{0, 0, pitch, element}
                             : Dims{0, pitch, frames.planes[0].shape[3] * element, element};
    return bind_input(index, planes[0].data, strides.begin());
  }
  if (use_of(model_->program(), index).is_read_whole) {
    fail("input {} takes its frames as one buffer: for planes, compile the model with --frame-size",
         name());
  }
  for (int i = 0; i < frames.planes.count; ++i) {
    const BoundBuffer& buffer = buffers[i];
    executor_->share(reinterpret_cast<const std::byte*>(buffer.begin),
                     static_cast<int64_t>(buffer.end - buffer.begin), false);
  }
  for (int i = 0; i < frames.planes.count; ++i)
    executor_->bind_plane(index, i, buffers[i].data, buffers[i].strides);
  inputs_[index] = {};
  frames_[index].planes = buffers;
}

void Context::set_crop(int index, const std::optional<Rect>& crop) {
  const ImageFit placement = model_->fit(index, crop);
  FrameState& frame = frames_[index];
  if (!frame.placement && crop) {
    const TensorId constant = placement_of(*model_, index);
    const Blob own = Blob::zeros(sizeof placement);
    executor_->share(own.data(), own.size(), false);
    executor_->replace_constant(constant, own.data());
    frame.placement = own;
  }
  if (frame.placement) std::memcpy(frame.placement.data(), &placement, sizeof placement);
  frame.crop = crop;
}

ImageFit Context::fit(int index) const {
  const bool exists = index >= 0 && index < std::ssize(frames_);
  return model_->fit(index, exists ? frames_[index].crop : std::nullopt);
}

}  // namespace lamina::core
