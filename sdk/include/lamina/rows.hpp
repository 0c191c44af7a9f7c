// Walks views of equal extents in the order in which the first one lies in memory, so that one loop
// is fast for every layout.
#pragma once

#include <array>
#include <utility>

#include "lamina/view.hpp"

namespace lamina {

template <class T>
struct Row {
  T* data;
  int64_t stride;
  bool is_dense() const { return stride == 1; }
  T& operator[](int64_t index) const { return data[index * stride]; }
};

// The loop nest over N views, outermost first, with neighbouring axes joined where all views allow.
template <size_t N>
struct LoopNest {
  Dims extent;
  std::array<Dims, N> strides;

  explicit LoopNest(const std::array<const lamina_view*, N>& views) {
    const lamina_view& lead = *views[0];
    const auto pitch = [&](int64_t axis) { return __builtin_llabs(lead.stride[axis]); };
    Dims order;
    for (int axis = 0; axis < lead.rank; ++axis) {
      if (lead.extent[axis] == 1) continue;
      order.push_back(axis);
      for (int i = order.size() - 1; i > 0 && pitch(order[i - 1]) < pitch(order[i]); --i) {
        std::swap(order[i - 1], order[i]);
      }
    }
    for (const int64_t axis : order) {
      bool joins = !extent.empty();
      for (size_t v = 0; v < N && joins; ++v) {
        joins = strides[v].back() == views[v]->stride[axis] * lead.extent[axis];
      }
      if (!joins) add_loop();
      extent.back() *= lead.extent[axis];
      for (size_t v = 0; v < N; ++v) strides[v].back() = views[v]->stride[axis];
    }
    if (extent.empty()) add_loop();
  }

 private:
  void add_loop() {
    extent.push_back(1);
    for (Dims& stride : strides) stride.push_back(1);
  }
};

// Calls visit(count, Row<T>...) for each innermost run of elements.
template <class Visit, class... T>
void for_each_row(Visit&& visit, const View<T>&... views) {
  const LoopNest<sizeof...(T)> nest({&views.abi()...});
  if (nest.extent.back() == 0) return;
  for_each_index(nest.extent.slice(0, nest.extent.size() - 1), [&](const Dims& index) {
    [&]<size_t... v>(std::index_sequence<v...>) {
      visit(nest.extent.back(),
            Row<T>{views.data() + dot(index, nest.strides[v].begin()), nest.strides[v].back()}...);
    }
    (std::index_sequence_for<T...>{});
  });
}

// Calls visit(T&...) for each element, in a loop that the compiler can vectorise.
template <class Visit, class... T>
void for_each_element(Visit&& visit, const View<T>&... views) {
  for_each_row(
      [&](int64_t count, Row<T>... rows) {
        if ((rows.is_dense() && ...)) {
          for (int64_t i = 0; i < count; ++i) visit(rows.data[i]...);
        } else {
          for (int64_t i = 0; i < count; ++i) visit(rows[i]...);
        }
      },
      views...);
}

}  // namespace lamina
