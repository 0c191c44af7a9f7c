// Which parts of a plugin are compiled. A shared library has them all. For a static plugin, CMake
// (LaminaStatic.cmake) puts a header before each source, which defines these macros:
//
//   LAMINA_PLUGIN_NAMESPACE  keeps the plugin's list of layers apart from those of other plugins.
//   lamina_plugin_entry      gives its entry point a name of its own.
//   LAMINA_USED_KERNELS      lists the kernels that the program's artifacts run, if those are
//   known.
#pragma once

#include <array>
#include <new>
#include <string_view>
#include <vector>

#include "lamina/abi/plugin.h"
#include "lamina/firmware_limits.hpp"
#include "lamina/refusal.hpp"

#ifndef LAMINA_PLUGIN_NAMESPACE
#define LAMINA_PLUGIN_NAMESPACE shared_plugin
#endif

namespace lamina::detail {
inline namespace LAMINA_PLUGIN_NAMESPACE {

#ifdef LAMINA_USED_KERNELS

struct UsedKernel {
  std::string_view domain, type;
  lamina_precision precision;
};
inline constexpr UsedKernel used_kernels[] = {LAMINA_USED_KERNELS};

template <class Layer>
constexpr bool is_used(lamina_precision precision) {
  for (const UsedKernel& used : used_kernels) {
    if (used.precision == precision && used.domain == Layer::id.domain &&
        used.type == Layer::id.type) {
      return true;
    }
  }
  return false;
}

// Running an artifact takes only layers, and no rewrites.
template <class Part>
constexpr bool links() {
  if constexpr (
      requires { Part::id; } && !requires { Part::anchor; }) {
    return is_used<Part>(LAMINA_PRECISION_F32) || is_used<Part>(LAMINA_PRECISION_INT8) ||
           is_used<Part>(LAMINA_PRECISION_INT16);
  }
  return false;
}

#else

template <class Part>
constexpr bool links() {
  return true;
}

#endif

#ifdef LAMINA_FIRMWARE

// Firmware neither quantizes, prepares nor plans, so it leaves those hooks out.
inline constexpr bool links_all_hooks = false;

template <class Layer>
constexpr bool links_kernel(lamina_precision precision) {
  return is_used<Layer>(precision);
}

// An artifact that the firmware was not built with may have other element types.
inline void check_linked_types(const lamina_node& node) {
  for (int i = 0; i < node.input_count + node.output_count; ++i) {
    const lamina_tensor* operand =
        i < node.input_count ? node.inputs[i] : node.outputs[i - node.input_count];
    if (operand != nullptr && !may_occur_here(DType{operand->dtype}))
      throw Refusal("the code for the type of an operand was not linked");
  }
}

// Layers are registered before main(), when there is no memory to allocate from. An operator may
// have a few layers, for its opsets and its revisions.
class LayerList {
 public:
  void push_back(const lamina_layer* layer) {
    if (size_ == layers_.size()) throw std::bad_alloc();
    layers_[size_++] = layer;
  }
  size_t size() const { return size_; }
  const lamina_layer* const* data() const { return layers_.data(); }

 private:
  std::array<const lamina_layer*, 3 * std::size(used_kernels)> layers_{};
  size_t size_ = 0;
};

#else

inline constexpr bool links_all_hooks = true;

template <class Layer>
constexpr bool links_kernel(lamina_precision) {
  return true;
}

inline void check_linked_types(const lamina_node&) {}

using LayerList = std::vector<const lamina_layer*>;

#endif

}  // namespace LAMINA_PLUGIN_NAMESPACE
}  // namespace lamina::detail
