// Turns a struct's member functions into the C hooks. A hook is detected by its name alone.
// signatures.hpp has made sure before that each one is public and has the right signature.
#pragma once

#include <array>
#include <cstdio>
#include <cstring>

#include "lamina/abi.h"
#include "lamina/detail/linking.hpp"
#include "lamina/hooks/cost.hpp"
#include "lamina/hooks/dataflow.hpp"
#include "lamina/hooks/graph_pass.hpp"
#include "lamina/hooks/prepare.hpp"
#include "lamina/hooks/quantization.hpp"
#include "lamina/hooks/rewrite.hpp"
#include "lamina/hooks/scratch.hpp"
#include "lamina/hooks/shape.hpp"
#include "lamina/hooks/traits.hpp"
#include "lamina/pointwise.hpp"
#include "lamina/tile.hpp"

namespace lamina::detail {

// Writes the message of the current exception to `error`, and returns its status. Call this only
// inside a catch block.
inline lamina_status report(lamina_error* error, lamina_status on_refusal) noexcept {
  const auto say = [&](const char* what) {
    std::snprintf(error->text, sizeof error->text, "%s", what);
  };
  try {
    throw;
  } catch (const Refusal& refusal) {
    say(refusal.what());
    return on_refusal;
  } catch (const std::exception& exception) {
    say(exception.what());
  } catch (...) {
    say("it threw something that is no std::exception");
  }
  return LAMINA_FAILED;
}

template <class Body>
lamina_status guarded(lamina_error* error, Body body, lamina_status on_refusal = LAMINA_FAILED) {
  try {
    body();
    return LAMINA_OK;
  } catch (...) {
    return report(error, on_refusal);
  }
}

// The struct's `examples`, with the NULL that ends them.
template <class T>
inline constexpr auto example_lines = [] {
  if constexpr (requires { T::examples; }) {
    std::array<const char*, std::size(T::examples) + 1> lines{};
    for (size_t i = 0; i + 1 < lines.size(); ++i) lines[i] = T::examples[i];
    return lines;
  } else {
    return std::array<const char*, 1>{};
  }
}();

template <class L>
class LayerAdapter {
 public:
  static const lamina_layer* describe() {
    static const Kernels kernels;
    static const lamina_layer layer{sizeof layer,
                                    L::id.domain,
                                    L::id.type,
                                    L::id.first_opset,
                                    L::id.last_opset,
                                    create,
                                    [](void* state) { delete static_cast<L*>(state); },
                                    shape,
                                    kernels.count,
                                    kernels.pointers.data(),
                                    extension};
    return &layer;
  }

 private:
  static const L& self(const void* state) { return *static_cast<const L*>(state); }

  // Deduces the class that declares the member, which may be a base of L.
  template <class Owner, class Function>
  static void call(const L& layer, Function Owner::*member, const Tile& tile) {
    (static_cast<const Owner&>(layer).*member)(tile);
  }

  struct Kernels {
    constexpr Kernels() {
      Kernel f32{.exact = false};
      if constexpr (requires { Kernel(L::f32); }) f32 = L::f32;
      if constexpr (links_kernel<L>(LAMINA_PRECISION_F32)) add<&L::run>(LAMINA_PRECISION_F32, f32);
      if constexpr (links_kernel<L>(LAMINA_PRECISION_INT8) && requires { &L::run_int8; }) {
        Kernel int8;
        if constexpr (requires { Kernel(L::int8); }) int8 = L::int8;
        add<&L::run_int8>(LAMINA_PRECISION_INT8, int8);
      }
      if constexpr (links_kernel<L>(LAMINA_PRECISION_INT16) && requires { &L::run_int16; }) {
        Kernel int16;
        if constexpr (requires { Kernel(L::int16); }) int16 = L::int16;
        add<&L::run_int16>(LAMINA_PRECISION_INT16, int16);
      }
    }
    template <auto member>
    constexpr void add(lamina_precision precision, Kernel promise) {
      const auto slot = static_cast<size_t>(count++);
      const bool exact =
          promise.exact.value_or(precision != LAMINA_PRECISION_F32 || promise.revision == 1);
      kernels[slot] = {sizeof(lamina_kernel), precision, promise.revision, exact,
                       [](const void* state, const lamina_tile* tile, lamina_error* error) {
                         return guarded(error, [&] { call(self(state), member, Tile(*tile)); });
                       }};
      pointers[slot] = &kernels[slot];
    }
    int32_t count = 0;
    std::array<lamina_kernel, 3> kernels{};
    std::array<const lamina_kernel*, 3> pointers{};
  };

  static lamina_status create(const lamina_node* node, void** state, lamina_error* error) {
    const auto body = [&] {
      require(node->requantization == LAMINA_REQUANTIZE_F32, "unknown requantization mode");
      check_linked_types(*node);
      *state = new L(construct<L>(Node(node)));
    };
    return guarded(error, body, LAMINA_DECLINED);
  }

  static lamina_status shape(const void* state, const lamina_shape_sink* sink,
                             lamina_error* error) {
    return guarded(error, [&] {
      Shapes outputs(*sink);
      self(state).shape(outputs);
    });
  }

  static constexpr lamina_dataflow_hooks dataflow_hooks() {
    lamina_dataflow_hooks hooks{};
    if constexpr (requires { &L::dataflow; }) {
      hooks.size = sizeof hooks;
      hooks.describe = [](const void* state, const lamina_dataflow_sink* sink, lamina_error* e) {
        return guarded(e, [&] {
          Dataflow flow;
          self(state).dataflow(flow);
          flow.emit(*sink);
        });
      };
    }
    if constexpr (requires { &L::range; }) {
      hooks.range = [](const void* state, const lamina_range_query* query) noexcept {
        return self(state).range(*query);
      };
    }
    if constexpr (requires { &L::merge; }) {
      hooks.merge = [](const void* state, int32_t pass, void* into, const void* from,
                       int64_t points) noexcept { self(state).merge(pass, into, from, points); };
    }
    return hooks;
  }

  static constexpr lamina_scratch_hooks scratch_hooks() {
    lamina_scratch_hooks hooks{};
    if constexpr (requires { &L::scratch; }) {
      hooks.size = sizeof hooks;
      hooks.per_tile = [](const void* state, int32_t pass, const lamina_shape* extent,
                          const lamina_scratch_sink* sink, lamina_error* error) {
        return guarded(error, [&] {
          Scratch scratch(pass, *extent, *sink);
          self(state).scratch(scratch);
        });
      };
    }
    if constexpr (requires { &L::kept; }) {
      hooks.size = sizeof hooks;
      hooks.kept = [](const void* state, const lamina_scratch_sink* sink, lamina_error* error) {
        return guarded(error, [&] {
          Kept kept(*sink);
          self(state).kept(kept);
        });
      };
    }
    return hooks;
  }

  static constexpr lamina_quantization_hooks quantization_hooks() {
    lamina_quantization_hooks hooks{};
    if constexpr (requires { &L::quantization; }) {
      hooks.size = sizeof hooks;
      hooks.describe = [](const void* state, const lamina_quantization_sink* sink,
                          lamina_error* error) {
        return guarded(error, [&] {
          Roles roles(*sink);
          self(state).quantization(roles);
          roles.emit();
        });
      };
    }
    if constexpr (requires { &L::constants; }) {
      hooks.constants = [](const void* state, const lamina_node* quantized,
                           const lamina_constant_sink* sink, lamina_error* error) {
        return guarded(error, [&] {
          Constants constants(*sink);
          self(state).constants(Node(quantized), constants);
        });
      };
    }
    return hooks;
  }

  static constexpr lamina_traits_hooks traits_hooks() {
    lamina_traits_hooks hooks{};
    if constexpr (requires { &L::traits; }) {
      hooks.size = sizeof hooks;
      if constexpr (requires { L::service; }) hooks.service = static_cast<int32_t>(L::service);
      hooks.describe = [](const void* state, const lamina_traits_sink* sink, lamina_error* error) {
        return guarded(error, [&] {
          Traits traits(*sink);
          self(state).traits(traits);
          traits.emit();
        });
      };
    }
    return hooks;
  }

  static constexpr lamina_prepare_hooks prepare_hooks() {
    lamina_prepare_hooks hooks{};
    if constexpr (requires { &L::prepare; }) {
      hooks.size = sizeof hooks;
      hooks.prepare = [](void* state, const lamina_host* described, lamina_error* error) {
        return guarded(error, [&] {
          Host host(*described);
          static_cast<L*>(state)->prepare(host);
        });
      };
    }
    return hooks;
  }

  static constexpr lamina_cost_hooks cost_hooks() {
    lamina_cost_hooks hooks{};
    if constexpr (requires { &L::cost; }) {
      hooks.size = sizeof hooks;
      hooks.cost = [](const void* state, int32_t pass, const lamina_shape* extent, lamina_cost* out,
                      lamina_error* error) {
        return guarded(error, [&] {
          const Cost cost = self(state).cost(pass, Dims(*extent));
          *out = {sizeof *out,  cost.operations, cost.products, cost.rows,          cost.depth,
                  cost.columns, cost.transfers,  cost.boxes,    cost.transfer_bytes};
        });
      };
    }
    return hooks;
  }

  static constexpr lamina_examples examples() {
    if (example_lines<L>.size() == 1) return {};
    return {sizeof(lamina_examples), example_lines<L>.data()};
  }

  // Hooks that the layer lacks have size 0.
  template <auto make>
  static const void* offered() {
    static constexpr auto hooks = make();
    return hooks.size == 0 ? nullptr : &hooks;
  }

  static const void* extension(const char* name) {
    const std::string_view wanted = name;
    if (wanted == LAMINA_EXTENSION_DATAFLOW) return offered<dataflow_hooks>();
    if (wanted == LAMINA_EXTENSION_SCRATCH) return offered<scratch_hooks>();
    if (wanted == LAMINA_EXTENSION_TRAITS) return offered<traits_hooks>();
    if constexpr (links_all_hooks) {
      if (wanted == LAMINA_EXTENSION_QUANTIZATION) return offered<quantization_hooks>();
      if (wanted == LAMINA_EXTENSION_PREPARE) return offered<prepare_hooks>();
      if (wanted == LAMINA_EXTENSION_COST) return offered<cost_hooks>();
      if (wanted == LAMINA_EXTENSION_EXAMPLES) return offered<examples>();
    }
    return nullptr;
  }
};

template <class R>
const lamina_rewrite* describe_rewrite() {
  static const lamina_rewrite rewrite{
      sizeof rewrite,
      R::name,
      R::anchor.domain,
      R::anchor.type,
      [](const lamina_node* anchor, const lamina_editor* editor, lamina_error* error) {
        const auto body = [&] {
          Editor graph(*editor);
          const bool in_range =
              anchor->opset >= R::anchor.first_opset &&
              (R::anchor.last_opset == 0 || anchor->opset <= R::anchor.last_opset);
          // An empty reason says that the pattern is simply not there.
          require(in_range && R::apply(Node(anchor), graph), "");
        };
        return guarded(error, body, LAMINA_DECLINED);
      },
      example_lines<R>.data()};
  return &rewrite;
}

template <class P>
const lamina_graph_pass* describe_graph_pass() {
  static_assert(
      requires(GraphEditor graph) {
        { P::apply(graph) } -> std::same_as<void>;
      },
      "a graph pass needs: static void apply(lamina::GraphEditor& graph)");
  static const lamina_graph_pass pass = [] {
    lamina_graph_pass described{};
    described.size = sizeof described;
    described.name = P::name;
    described.stage = static_cast<lamina_graph_stage>(P::stage);
    described.run = [](const lamina_editor* editor, lamina_error* error) {
      return guarded(error, [&] {
        GraphEditor graph(*editor);
        P::apply(graph);
      });
    };
    described.examples = example_lines<P>.data();
    if constexpr (requires { P::summary; }) described.summary = P::summary;
    if constexpr (requires { P::least_snr_db; }) described.least_snr_db = P::least_snr_db;
    return described;
  }();
  return &pass;
}

}  // namespace lamina::detail
