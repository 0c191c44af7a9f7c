#pragma once

#include <algorithm>
#include <array>

#include "lamina/hooks/dataflow.hpp"
#include "lamina/node.hpp"

namespace lamina {

// The geometry that ONNX's convolutions and pools share: strides, dilations, pads, auto_pad and
// ceil_mode. Its axes are the spatial ones, so axis 0 here is axis 2 of the tensor.
struct SlidingWindow {
  SlidingWindow(const Node& node, const Dims& input, const Dims& kernel)
      : size(kernel),
        stride(node.attribute("strides", Dims::filled(input.size(), 1))),
        dilation(node.attribute("dilations", Dims::filled(input.size(), 1))) {
    const int rank = input.size();
    const auto pads = node.attribute("pads", std::vector<int64_t>(2 * static_cast<size_t>(rank)));
    const std::string auto_pad = node.attribute("auto_pad", "NOTSET");
    const bool same = auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER";
    require(same || auto_pad == "VALID" || auto_pad == "NOTSET" || auto_pad.empty(),
            "auto_pad is \"", auto_pad, "\", not NOTSET, SAME_UPPER, SAME_LOWER or VALID");
    check("kernel_shape", size, rank);
    check("strides", stride, rank);
    check("dilations", dilation, rank);
    require(std::ssize(pads) == 2 * int64_t{rank}, "pads has ", pads.size(), " values, not ",
            2 * rank);
    for (const int64_t pad : pads) require(pad >= 0 && pad <= limit, "pads holds ", pad);

    const bool rounds_up = node.attribute("ceil_mode", false) && !same && auto_pad != "VALID";
    for (int axis = 0; axis < rank; ++axis) {
      int64_t before = auto_pad == "VALID" ? 0 : pads.begin()[axis];
      int64_t after = auto_pad == "VALID" ? 0 : pads.begin()[rank + axis];
      if (same) {
        const int64_t covered =
            (ceil_div(input[axis], stride[axis]) - 1) * stride[axis] + reach(axis);
        const int64_t total = std::max<int64_t>(covered - input[axis], 0);
        before = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
        after = total - before;
      }
      const int64_t slack =
          input[axis] + before + after - reach(axis) + (rounds_up ? stride[axis] - 1 : 0);
      require(slack >= 0, "the kernel spans ", reach(axis), " on axis ", axis + 2,
              ", but the padded input only ", input[axis] + before + after);
      int64_t count = slack / stride[axis] + 1;
      // Rounding up adds no window that begins in the padding at the end.
      if (rounds_up && count > 1 && (count - 1) * stride[axis] >= input[axis] + before) --count;
      pad_before.push_back(before);
      pad_after.push_back(after);
      output.push_back(count);
    }
  }

  int rank() const { return size.size(); }
  int64_t reach(int axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
  Window along(int axis) const {
    return {size[axis], stride[axis], dilation[axis], pad_before[axis]};
  }

  Dims size, stride, dilation;
  Dims pad_before, pad_after;
  Dims output;

 private:
  // Keeps every product of two of these numbers inside int64.
  static constexpr int64_t limit = int64_t{1} << 30;

  static void check(const char* name, const Dims& values, int rank) {
    require(values.size() == rank, name, " has ", values.size(), " values, but the input has ",
            rank, " spatial axes");
    for (const int64_t value : values) {
      require(value > 0 && value <= limit, name, " is ", values,
              ", but each must be from 1 to 2^30");
    }
  }
};

}  // namespace lamina
