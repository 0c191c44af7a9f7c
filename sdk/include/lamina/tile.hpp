#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "lamina/abi/kernel.h"
#include "lamina/dma.hpp"
#include "lamina/refusal.hpp"
#include "lamina/view.hpp"

namespace lamina {

// What a kernel promises (see lamina_kernel). A layer states that in static members of this type,
// named f32, int8 and int16. Without such a member the revision is 1, and a kernel counts as exact
// only if it is quantized. Raising the revision does not change that: an f32 kernel is exact only
// if it says `.exact = true`, or `Kernel f32{}` for short.
struct Kernel {
  int revision = 1;
  std::optional<bool> exact = std::nullopt;
};

// The piece of work that one call of a kernel does. See abi/kernel.h.
class Tile {
 public:
  explicit Tile(const lamina_tile& tile) : tile_(&tile) {}
  const lamina_tile& abi() const { return *tile_; }

  int pass() const { return tile_->pass; }
  int64_t begin(int axis) const { return tile_->box.begin[axis]; }
  int64_t extent(int axis) const { return tile_->box.extent[axis]; }
  Dims extents() const { return Dims::of(tile_->box.extent, tile_->rank); }
  Isa isa() const { return Isa{tile_->isa}; }
  bool first() const { return tile_->first; }
  bool last() const { return tile_->last; }

  bool has_input(int index) const { return at(tile_->inputs, tile_->input_count, index); }
  bool has_output(int index) const { return at(tile_->outputs, tile_->output_count, index); }

  // These check T against the operand's type. std::byte matches any type, for kernels that copy
  // elements by the size of abi().dtype.
  template <class T = float>
  View<const T> input(int index = 0) const {
    return checked<const T>(at(tile_->inputs, tile_->input_count, index), "input", index);
  }
  template <class T = float>
  View<const T> optional_input(int index) const {
    return has_input(index) ? input<T>(index) : View<const T>();
  }
  template <class T = float>
  View<T> output(int index = 0) const {
    return checked<T>(at(tile_->outputs, tile_->output_count, index), "output", index);
  }
  template <class T>
  View<T> kept(int index = 0) const {
    return checked<T>(at(tile_->kept, tile_->kept_count, index), "kept buffer", index);
  }
  template <class T>
  T* scratch(int index = 0) const {
    require(index < tile_->scratch_count, "the scratch hook did not ask for buffer ", index);
    return static_cast<T*>(tile_->scratch[index]);
  }
  // Null when the slice is both first and last.
  template <class T>
  T* accumulators() const {
    return static_cast<T*>(tile_->accumulators);
  }

  void set_real_extent(int64_t extent) const { *tile_->real_extent = extent; }

  bool is_observed() const { return tile_->observer != nullptr; }
  void observe(int inner, std::span<const float> values) const {
    if (!is_observed()) return;
    tile_->observer->observe(tile_->observer->context, inner, values.data(),
                             static_cast<int64_t>(values.size()));
  }

  // Starts copying a box of a fetched input into scratch, and returns the ticket to wait for.
  int64_t fetch(int input, const Dims& begin, const Dims& extent, void* destination,
                const Dims& strides) const {
    lamina_fetch request{sizeof request, input, {}, destination, {}};
    for (int axis = 0; axis < begin.size(); ++axis) {
      request.region.begin[axis] = begin[axis];
      request.region.extent[axis] = extent[axis];
      request.stride[axis] = strides[axis];
    }
    int64_t ticket = 0;
    lamina_error error;
    const lamina_status status = tile_->dma->start(tile_->dma->context, &request, &ticket, &error);
    require(status == LAMINA_OK, error.text);
    return ticket;
  }
  int64_t fetch(int input, const Dims& begin, const Dims& extent, void* destination) const {
    return fetch(input, begin, extent, destination, dense_strides(extent));
  }
  // These start copying boxes between an operand and scratch, and return one ticket for all.
  int64_t fetch(DmaOperand from, const Boxes& boxes, void* destination) const {
    return start(tile_->dma->fetch_list, boxes.abi(from, destination));
  }
  int64_t store(DmaOperand to, const Boxes& boxes, const void* source) const {
    return start(tile_->dma->store_list, boxes.abi(to, source));
  }
  void wait(int64_t ticket) const { tile_->dma->wait(tile_->dma->context, ticket); }

 private:
  int64_t start(decltype(lamina_dma::fetch_list) function, const lamina_box_list& list) const {
    int64_t ticket = 0;
    lamina_error error;
    require(function(tile_->dma->context, &list, &ticket, &error) == LAMINA_OK, error.text);
    return ticket;
  }

  static const lamina_view* at(const lamina_view* const* views, int count, int index) {
    return index < count ? views[index] : nullptr;
  }

  template <class T>
  View<T> checked(const lamina_view* view, const char* kind, int index) const {
    require(view != nullptr, kind, " ", index, " is absent, or the dataflow hook does not declare ",
            "it in pass ", pass());
    if constexpr (!std::is_same_v<std::remove_const_t<T>, std::byte>) {
      require(DType{view->dtype} == dtype_of<T>(), kind, " ", index, " is ", DType{view->dtype},
              ", but the kernel takes it as ", dtype_of<T>());
    }
    return View<T>(*view);
  }

  const lamina_tile* tile_;
};

}  // namespace lamina
