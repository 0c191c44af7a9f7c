#include "rearrangement.hpp"

#include <algorithm>

namespace lamina::shape {
namespace {

// Evenly spaced elements, given either by their row-major positions or by their offsets in memory.
struct Run {
  int64_t first, step, count;
};

// The row-major positions in the input of the output's elements from `position` on.
Run source_of(const IndexMap& map, int64_t position) {
  Run run{map.offset, 0, 0};
  for (int f = map.factor_count - 1; f >= 0; --f) {
    if (map.extent[f] == 1) continue;
    const int64_t digit = position % map.extent[f];
    position /= map.extent[f];
    run.first += digit * map.step[f];
    if (run.count == 0) run = {run.first, map.step[f], map.extent[f] - digit};
  }
  run.count = std::max<int64_t>(run.count, 1);
  return run;
}

// Converts row-major positions to offsets in memory. The run is cut short where it stops moving
// along a single axis.
Run in_memory(const Elements& view, const Run& positions) {
  Run run{0, 0, positions.step == 0 ? positions.count : 1};
  int64_t rest = positions.first, unit = 1;
  for (int axis = view.rank - 1; axis >= 0; unit *= view.extent[axis--]) {
    const int64_t extent = view.extent[axis];
    if (extent == 1) continue;
    const int64_t index = rest % extent, step = positions.step / unit;
    rest /= extent;
    run.first += index * view.stride[axis];
    if (step == 0 || step * unit != positions.step || std::abs(step) >= extent) continue;
    run.step = step * view.stride[axis];
    run.count = std::min(positions.count, (step > 0 ? extent - 1 - index : -index) / step + 1);
  }
  return run;
}

}  // namespace

void Rearrangement::add_output(const Dims& shape, const IndexMap& map) {
  require_addressable(shape);
  outputs_.push_back({shape, map});
}

void Rearrangement::add_reshaped(const Dims& shape) {
  require_addressable(shape);
  require(shape.product() == x.count(), "the shape ", shape, " does not have the ", x.count(),
          " elements of ", x.shape());
  add_permuted(shape, Dims::iota(shape.size()), shape);
}

void Rearrangement::add_permuted(const Dims& factors, const Dims& order, const Dims& shape) {
  require_addressable(factors);
  const Dims strides = dense_strides(factors);
  IndexMap map;
  for (const int64_t axis : order) map.then(factors[axis], strides[axis]);
  add_output(shape, map);
}

void Rearrangement::add_sliced(const Dims& shape, const Dims& first, const Dims& step) {
  const Dims strides = dense_strides(x.shape());
  IndexMap map(dot(first, strides.begin()));
  for (int axis = 0; axis < shape.size(); ++axis) map.then(shape[axis], step[axis] * strides[axis]);
  add_output(shape, map);
}

void Rearrangement::shape(Shapes& outputs) const {
  for (int i = 0; i < std::ssize(outputs_); ++i) outputs.set(i, x.dtype(), outputs_[i].shape);
}

void Rearrangement::quantization(Roles& roles) const {
  roles.activation(0);
  for (int i = 0; i < std::ssize(outputs_); ++i) roles.same_scale(i);
}

void Rearrangement::dataflow(Dataflow& flow) const {
  for (int i = 0; i < std::ssize(outputs_); ++i) {
    flow.pass(outputs_[i].shape).reads(0).writes(i, same_axes(outputs_[i].shape.size()));
  }
}

void Rearrangement::traits(Traits& traits) const {
  for (int i = 0; i < std::ssize(outputs_); ++i) traits.view(i, outputs_[i].map);
}

void Rearrangement::move(const Tile& tile) const {
  if (!tile.has_output(tile.pass())) return;
  const Output& output = outputs_[tile.pass()];
  const Elements &from = input_elements(tile), &to = untyped_output(tile, x.dtype(), tile.pass());
  int inner = to.rank - 1;
  while (inner > 0 && output.shape[inner] == 1) --inner;
  const int64_t length = inner < 0 ? 1 : to.extent[inner], pitch = inner < 0 ? 1 : to.stride[inner];
  const Dims positions = dense_strides(output.shape);
  const int64_t corner = dot(positions, to.origin);
  for_each_index(extents_of(to).slice(0, std::max(inner, 0)), [&](const Dims& row) {
    const int64_t position = corner + dot(row, positions.begin());
    for (int64_t done = 0; done < length;) {
      const Run run = in_memory(from, source_of(output.map, position + done));
      const int64_t count = std::min(run.count, length - done);
      copy_run(width_of(to), count, address(from, run.first), run.step,
               address(to, dot(row, to.stride) + done * pitch), pitch);
      done += count;
    }
  });
}

}  // namespace lamina::shape
