#pragma once

#include <span>
#include <vector>

#include "core/registry/kernel_transfer.hpp"
#include "core/registry/layer.hpp"

namespace lamina::core {

// The arguments of one call of a kernel, which every executor fills in the same way:
//
//   frame.begin(layer, flow, pass, box);
//   for (const Access& access : flow.passes[pass].accesses) {
//     frame.bind(access, region, data, strides);
//   }
//   frame.run();
//
// Once it has room for a layer it does not allocate. One thread uses it at a time.
class TileFrame {
 public:
  TileFrame() = default;
  TileFrame(const TileFrame&) = delete;

  void make_room(const Dataflow& flow, size_t scratch_count = 0);

  // Starts on a tile, and derives the tile's `first` and `last` flags from the box. The caller sets
  // the scratch and the accumulators.
  void begin(const Layer& layer, const Dataflow& flow, int pass, const Box& box);
  // `data` is the region's first element, and strides are in elements.
  void bind(const Access& access, const Region& region, std::byte* data, const Dims& strides);
  // As bind(), for an operand whose whole tensor lies at `tensor`. It finds the region itself.
  void bind_in(const Access& access, const Box& box, std::byte* tensor, const Dims& strides);
  // Lays the scratch buffers out in `memory`, which must hold scratch_bytes(buffers) bytes.
  void set_scratch(std::span<const lamina_tile_buffer> buffers, std::byte* memory);

  // Hands this tile's fetches and stores to an engine. Without one, the frame copies them at once,
  // to or from the operand's view.
  void set_dma(KernelDma& engine) { engine_ = &engine; }

  // Through this the caller sets the accumulators, the observer and the real extent.
  lamina_tile& tile() { return tile_; }
  void run() { layer_->run(tile_); }
  // Asks the CPU for the memory that run() and the kernel will read first.
  void prefetch() const;

 private:
  // These three are defined in kernel_transfer.cpp.
  lamina_dma dma_functions();
  lamina_status start(const lamina_box_list& list, bool is_store, int64_t* ticket,
                      lamina_error* error);
  bool is_in_scratch(const void* data, int64_t bytes) const;

  const Layer* layer_ = nullptr;
  const Dataflow* flow_ = nullptr;
  lamina_tile tile_{};
  lamina_dma dma_ = dma_functions();
  KernelDma* engine_ = nullptr;
  int64_t last_ticket_ = -1;
  int64_t real_extent_ = 0;
  std::vector<lamina_view> views_;            // One per operand.
  std::vector<const lamina_view*> pointers_;  // Inputs, then outputs, then kept buffers.
  std::vector<void*> scratch_;
  std::vector<int64_t> scratch_bytes_;
  std::span<const lamina_tile_buffer> scratch_buffers_;
};

int64_t scratch_bytes(std::span<const lamina_tile_buffer> buffers);

}  // namespace lamina::core
