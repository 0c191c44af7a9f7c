// The kernel library for C++. abi/kernel_library.h says what it computes. A layer that is much like
// Conv will find conv_layer.hpp shorter; this is what that is made of.
//
//   void prepare(Host& host) { conv_.prepare(host, Operands::of(node_)); }
//   void scratch(Scratch& scratch) const { conv_.scratch(scratch, scratch.extents(), inputs_); }
//   void run_int8(const Tile& tile) const { conv_.run(tile, Operands::of(node_, tile)); }
//
// A matrix product needs only its axes put in order: x as [rows, depth], the weights as [columns,
// depth] and y as [rows, columns]. See AnyView::with_axes().
#pragma once

#include <algorithm>
#include <cstring>

#include "lamina/abi/kernel_library.h"
#include "lamina/hooks/dataflow.hpp"
#include "lamina/hooks/prepare.hpp"
#include "lamina/hooks/scratch.hpp"
#include "lamina/kernels/any_view.hpp"
#include "lamina/tile.hpp"

namespace lamina {

// The bits that a layer should request for its weights when its activations have 16. Each further
// bit halves the number of products that can be added in int32, and weights of all 16 bits take
// twice as long.
inline constexpr int fast_wide_bits = 13;

// The bundles that let x86 without VNNI multiply bytes at full speed (see lamina_input_role), and
// whether a product of that many rows and input channels gains enough to ask for them.
inline constexpr uint32_t fast_bundle_mask = 0b101;
constexpr bool fills_bundles(int64_t rows, int64_t inputs) { return rows > 16 && inputs >= 8; }

// Returns the type of a node's sums, which is also that of its bias.
constexpr DType sum_dtype(Precision precision) {
  return precision == Precision::f32    ? DType::f32
         : precision == Precision::int8 ? DType::i32
                                        : DType::i64;
}

// Gives a pass the accumulators that Operands::carry_sums() needs.
inline Pass& carry_sums(Pass& pass, Precision precision) {
  if (precision == Precision::f32) return pass.accumulate<float>(Merge::never);
  if (precision == Precision::int8) return pass.accumulate<int32_t>(Merge::add);
  return pass.accumulate<int64_t>(Merge::add);
}

// The operands of one call. lamina_convolution describes them.
struct Operands {
  // These take inputs 0, 1 and 2 as x, the weights and the bias, and output 0 as y with the node's
  // epilogue. The first gives the whole tensors, for Convolution::prepare().
  static Operands of(const Node& node) {
    return {.x = node.input(0),
            .weights = node.optional_input(1),
            .bias = node.optional_input(2),
            .y = node.output(),
            .epilogue = node.epilogue()};
  }
  static Operands of(const Node& node, const Tile& tile) {
    const lamina_tile& abi = tile.abi();
    const auto input = [&](int index) {
      return tile.has_input(index) ? abi.inputs[index] : nullptr;
    };
    return {.x = input(0),
            .weights = input(1),
            .bias = input(2),
            .y = tile.has_output(0) ? abi.outputs[0] : nullptr,
            .table = abi.table,
            .residual = abi.residual,
            .epilogue = node.epilogue()};
  }

  // Has the bare sums of products stored in a buffer, with the channels innermost, in place of y.
  // For Convolution::prepare() the buffer may be null.
  Operands& store_sums(void* buffer, DType dtype) {
    y = y.stored_in(buffer, dtype);
    bias = table = residual = {};
    epilogue = nullptr;
    alpha = 1;
    return *this;
  }

  // Makes this one slice of a reduction over the input channels, whose sums pass from slice to
  // slice in the tile's accumulators. Only the last slice writes y.
  Operands& carry_sums(const Tile& tile, DType dtype) {
    if (!tile.first()) carried = y.stored_in(tile.accumulators<void>(), dtype);
    return tile.last() ? *this : store_sums(tile.accumulators<void>(), dtype);
  }

  // Calls change(AnyView&) for y, and for the operands that have its extents.
  template <class Change>
  void for_each_result(Change&& change) {
    for (AnyView* view : {&y, &carried, &residual}) {
      if (*view) change(*view);
    }
  }

  AnyView x{}, weights{}, bias{}, y{}, carried{}, table{}, residual{};
  const lamina_epilogue* epilogue = nullptr;
  float alpha = 1;
};

// Returns the sums that Operands::store_sums() asked for, in a type that vector loops can load.
// Sums of int64 are rounded to floats in place, as lamina_requantize() rounds them.
inline AnyView loadable_sums(const AnyView& sums) {
  if (DType{sums.dtype} != DType::i64) return sums;
  auto* bytes = static_cast<std::byte*>(sums.data);
  for (int64_t i = 0, count = sums.extents().product(); i < count; ++i) {
    int64_t sum = 0;
    std::memcpy(&sum, bytes + i * sizeof sum, sizeof sum);
    const auto rounded = static_cast<float>(sum);
    std::memcpy(bytes + i * sizeof rounded, &rounded, sizeof rounded);
  }
  return sums.stored_in(sums.data, DType::f32);
}

// The fields of lamina_convolution that are the same in every call.
struct ConvolutionOptions {
  Dims stride, dilation;      // One for each spatial axis, or none for ones.
  int64_t group_outputs = 0;  // The output channels of each group, if there are several groups.
  bool exact = false;         // Gives the portable kernel's bits in f32 too.
};

class Convolution {
 public:
  explicit Convolution(const ConvolutionOptions& options = {}) {
    require(std::max(options.stride.size(), options.dilation.size()) <= LAMINA_MAX_WINDOW_RANK,
            "a convolution has at most 3 spatial axes");
    call_.size = sizeof call_;
    call_.group_outputs = options.group_outputs;
    call_.exact = options.exact;
    std::copy(options.stride.begin(), options.stride.end(), call_.stride);
    std::copy(options.dilation.begin(), options.dilation.end(), call_.dilation);
  }

  // Chooses the algorithm for this CPU, and packs constant weights. Without it, run() takes the
  // portable kernel.
  void prepare(Host& host, const Operands& whole) {
    library_ = host.abi().kernel_library;
    cache_bytes_ = host.abi().cache_bytes;
    const lamina_convolution call = described(whole);
    lamina_error error;
    require(library_->prepare(&call, &host.abi(), &prepared_, &error) == LAMINA_OK, error.text);
  }
  bool is_prepared() const { return prepared_ != nullptr; }
  // The cache of the core that it was prepared for.
  int64_t cache_bytes() const { return cache_bytes_; }

  // Pass these to Pass::granule(), for the output channels and for the first spatial axis.
  int64_t channel_granule() const { return prepared_ ? prepared_->channel_granule : 1; }
  int64_t row_granule() const { return prepared_ ? prepared_->row_granule : 1; }

  // Returns the scratch for a y of up to these extents, with that many input channels in each
  // filter.
  int64_t scratch_bytes(const Dims& y, int64_t inputs) const {
    return prepared_ ? library_->scratch_bytes(prepared_, &y.abi(), inputs) : 0;
  }
  // Asks for that scratch. Call it last in the hook, since run() takes the tile's last buffer.
  // Several convolutions of one layer share a buffer, of the largest size that any of them needs.
  void scratch(Scratch& scratch, const Dims& y, int64_t inputs) const {
    if (prepared_) scratch.add<std::byte>(scratch_bytes(y, inputs));
  }

  void run(const Tile& tile, const Operands& operands) const {
    const lamina_tile& abi = tile.abi();
    const lamina_convolution call = described(operands);
    const int last = prepared_ ? abi.scratch_count - 1 : -1;
    lamina_error error;
    const lamina_status status =
        abi.kernel_library->run(&call, prepared_, abi.isa, last < 0 ? nullptr : abi.scratch[last],
                                last < 0 ? 0 : abi.scratch_bytes[last], &error);
    require(status == LAMINA_OK, error.text);
  }

  // Shows calibration what the weight at that input multiplies. Every layer that is not linear
  // needs this for its weights to be rounded well. See lamina_observer.
  void observe(const Tile& tile, int weight, const Operands& operands) const {
    if (!tile.is_observed()) return;
    const lamina_observer& observer = *tile.abi().observer;
    const lamina_convolution call = described(operands);
    observer.observe_product(observer.context, weight, &call);
  }

 private:
  lamina_convolution described(const Operands& operands) const {
    lamina_convolution call = call_;
    call.x = operands.x.or_null();
    call.weights = operands.weights.or_null();
    call.bias = operands.bias.or_null();
    call.y = operands.y.or_null();
    call.carried = operands.carried.or_null();
    call.alpha = operands.alpha;
    call.epilogue = operands.epilogue;
    call.table = operands.table.or_null();
    call.residual = operands.residual.or_null();
    return call;
  }

  lamina_convolution call_{};
  const lamina_kernel_library* library_ = nullptr;
  const lamina_prepared_convolution* prepared_ = nullptr;
  int64_t cache_bytes_ = 0;
};

}  // namespace lamina
