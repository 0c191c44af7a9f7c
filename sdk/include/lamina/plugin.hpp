// The C++ wrapper around the layer ABI. It is header-only and compiles into the plugin, so only the
// C of abi.h passes between a plugin and Lamina. abi.h defines the terms.
//
// A layer is a struct with an `id`, a constructor from a Node, and some of the members below. Only
// the first two are required. LAMINA_PLUGIN finds the members by name and turns each into a hook.
// They must be public. The compiler says so, and gives the signature, if one is not as shown.
//
//   void shape(Shapes&) const                      hooks/shape.hpp
//   void run(const Tile&) const                    tile.hpp; also run_int8 and run_int16
//   void quantization(Roles&) const                hooks/quantization.hpp; also constants
//   void dataflow(Dataflow&) const                 hooks/dataflow.hpp; also range and merge
//   void scratch(Scratch&) const                   hooks/scratch.hpp; also kept
//   void traits(Traits&) const                     hooks/traits.hpp
//   void prepare(Host&)                            hooks/prepare.hpp
//   Cost cost(int pass, const Dims& extents) const hooks/cost.hpp
//   static constexpr const char* examples[]        abi/examples.h
//
// Lamina makes a new object whenever it changes a node, and runs tiles of one object on several
// threads at once. That is why every hook but prepare is const.
//
// Report a problem with require() (refusal.hpp). In the constructor it declines the node, so that
// the next plugin is asked, and in a hook it is an error. The wrapper catches exceptions and turns
// them into statuses, except in range and merge, which must not throw.
//
// A function of one float needs even less: see pointwise.hpp. For edits of the graph, see
// hooks/rewrite.hpp and hooks/graph_pass.hpp.
#pragma once

#include <new>
#include <vector>

#include "lamina/arithmetic.hpp"
#include "lamina/detail/adapter.hpp"
#include "lamina/detail/signatures.hpp"
#include "lamina/epilogue.hpp"

namespace lamina::detail {
inline namespace LAMINA_PLUGIN_NAMESPACE {

// The layers and rewrites of this plugin. The type is hidden so that each plugin has a list of its
// own, whatever flags it was built with.
struct __attribute__((visibility("hidden"))) Library {
  static Library& instance() {
    static Library library;
    return library;
  }

  // LAMINA_REGISTER calls this while the dynamic loader runs, and no exception may pass through
  // that.
  template <class... Parts>
  bool add() noexcept {
    try {
      (add_one<Parts>(), ...);
    } catch (const std::bad_alloc&) {
      is_complete = false;
    }
    return is_complete;
  }
  bool is_complete = true;

  lamina_plugin describe(const char* name, const char* version) const {
    return {sizeof(lamina_plugin),
            LAMINA_ABI_VERSION,
            name,
            version,
            static_cast<int32_t>(layers.size()),
            layers.data(),
            links_all_hooks ? extension : nullptr};
  }

 private:
  template <class Part>
  void add_one() {
    if constexpr (!links<Part>()) {
      return;
    } else if constexpr (requires { Part::anchor; }) {
      if constexpr (is_sound_rewrite<Part>()) rewrites.push_back(describe_rewrite<Part>());
    } else if constexpr (IsGraphPass<Part>) {
      passes.push_back(describe_graph_pass<Part>());
    } else if constexpr (std::is_base_of_v<Pointwise, Part>) {
      if constexpr (is_sound_pointwise<Part>()) {
        layers.push_back(LayerAdapter<PointwiseLayer<Part>>::describe());
      }
    } else if constexpr (is_sound_layer<Part>()) {
      layers.push_back(LayerAdapter<Part>::describe());
    }
  }

  static const void* extension(const char* name) {
    const std::vector<const lamina_rewrite*>& all = instance().rewrites;
    static const lamina_rewrites list{sizeof list, static_cast<int32_t>(all.size()), all.data()};
    const std::vector<const lamina_graph_pass*>& whole = instance().passes;
    static const lamina_graph_passes pass_list{sizeof pass_list, static_cast<int32_t>(whole.size()),
                                               whole.data()};
    if (std::string_view(name) == LAMINA_EXTENSION_GRAPH_PASSES) return &pass_list;
    return std::string_view(name) == LAMINA_EXTENSION_REWRITES ? &list : nullptr;
  }

  LayerList layers;
  std::vector<const lamina_rewrite*> rewrites;
  std::vector<const lamina_graph_pass*> passes;
};

}  // namespace LAMINA_PLUGIN_NAMESPACE
}  // namespace lamina::detail

// Write this once in a plugin, with its name, its version, and its layers, rewrites and passes.
#define LAMINA_PLUGIN(name, version, ...)                                         \
  LAMINA_EXPORT const lamina_plugin* lamina_plugin_entry() {                      \
    static const lamina_plugin plugin = [] {                                      \
      ::lamina::detail::Library& library = ::lamina::detail::Library::instance(); \
      library.add<__VA_ARGS__>();                                                 \
      return library.describe(name, version);                                     \
    }();                                                                          \
    return ::lamina::detail::Library::instance().is_complete ? &plugin : nullptr; \
  }

// In a plugin of several source files, this adds the layers and rewrites of one file.
#define LAMINA_REGISTER(...)                                                            \
  [[maybe_unused]] static const bool LAMINA_NUMBERED(lamina_registered_, __COUNTER__) = \
      ::lamina::detail::Library::instance().add<__VA_ARGS__>();
#define LAMINA_NUMBERED(name, number) LAMINA_JOINED(name, number)
#define LAMINA_JOINED(name, number) name##number
