// A *bounded* tensor has one axis whose extent the data decide. Its shape is the upper bound, and
// the entries beyond its real extent are *padding*, with arbitrary values. The layer that finds the
// extent is its *source*. Lamina itself carries a bound through layers that treat each entry alone.
//
// The rewrites of this plugin take the other layers, which join, rank, reduce or measure such an
// axis. Each is written with ordinary operators on the padded tensors, and with the *count*: the
// real extent as an int64 scalar, which the sources also give as their output 1. The result gets
// its own bound by a Gather, whose indices are bounded.
//
// So the work is that of the upper bound, whatever the data.
#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "lamina/index_lists.hpp"
#include "lamina/node_writer.hpp"
#include "lamina/plugin.hpp"

namespace lamina::bounded {

// What a short list of integers holds, that the model computes from counts and constants.
struct Envelope {
  IndexList at_bounds;  // Its values where every count is at its upper bound.
  IndexList most;
  Dims varying;  // The places whose values depend on a count.
};

// A node that is being rewritten, with the means to work on bounded tensors.
class Extents : public NodeWriter {
 public:
  using NodeWriter::NodeWriter;

  // The bounded axis, or -1.
  int axis_of(const Tensor& x) { return graph().bound_of(x).axis; }
  // Whether the tensor is bounded, by a source that gives its count.
  bool has_count(const Tensor& x);
  // The real extent of any axis of any tensor.
  Tensor count(const Tensor& x, int axis);
  Tensor real_shape(const Tensor& x);
  Tensor number(int64_t value) { return graph().constant<int64_t>({}, {value}); }
  // One value of any integer type and rank, as a count.
  Tensor as_count(const Tensor& x) { return cast(reshape(x, {}), DType::i64); }

  // These two give the tensor at its upper bound, and no longer bounded.
  Tensor padded(const Tensor& x);
  Tensor filled(const Tensor& x, int axis, const Tensor& count, float value);
  Tensor filled(const Tensor& x, float value) {
    return filled(x, axis_of(x), count(x, axis_of(x)), value);
  }

  // The bounded indices from 0 to the count. The run fails if the counts differ.
  Tensor leading(const std::vector<Tensor>& counts, int64_t most);
  Tensor gather(const Tensor& x, const Tensor& indices, int axis) {
    return add("Gather", {x, indices}, {{"axis", axis}});
  }
  // The first `count` entries of a tensor that is not bounded.
  Tensor first(const Tensor& x, int axis, const Tensor& count) {
    return gather(x, leading({count}, x.dim(axis)), axis);
  }

  // Adds a node like this one, with other inputs.
  std::vector<Tensor> again(std::vector<Tensor> inputs, int output_count = 1) {
    return copy(*this, std::move(inputs), output_count);
  }
  std::vector<Tensor> inputs() const;

  // Whether the tensor is no constant, but follows from counts and constants alone.
  bool follows_counts(const Tensor& x);
  // Returns nothing unless the tensor is a constant or follows counts.
  std::optional<Envelope> envelope(const Tensor& x);

 private:
  using Values = std::map<const lamina_tensor*, Tensor>;

  void find_counts(const Tensor& x, std::vector<Tensor>& counts, Values& seen);
  std::vector<Tensor> copy(const Node& node, std::vector<Tensor> inputs, int output_count);
  // The upper bound of a source's count. Nothing for any other tensor.
  std::optional<int64_t> bound_of_count(const Tensor& x);
  bool is_computable(const Tensor& x, int depth);
  Tensor computed(const Tensor& x, Values& known);

  std::map<const lamina_tensor*, bool> computable_;
};

template <size_t N>
struct OperatorName {
  constexpr OperatorName(const char (&name)[N]) { std::copy_n(name, N, text); }
  char text[N];
};

// The rewrite of an operator. `rewrite` returns the new outputs, or none if it does not apply. It
// is not asked where Lamina has carried a bound to the output by itself.
using Outputs = std::vector<Tensor>;
bool apply_rewrite(const Node& anchor, Editor& graph, Outputs (*rewrite)(Extents&));

template <OperatorName type, Outputs (*rewrite)(Extents&), OperatorName domain = "">
struct Rewrite {
  static constexpr Id anchor{domain.text, type.text};
  static constexpr const char* name = "data-dependent sizes";
  static bool apply(const Node& node, Editor& graph) { return apply_rewrite(node, graph, rewrite); }
};

}  // namespace lamina::bounded
