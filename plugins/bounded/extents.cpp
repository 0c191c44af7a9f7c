#include "bounded/extents.hpp"

namespace lamina::bounded {
namespace {

constexpr int64_t longest_list = 2 * max_rank;
constexpr int deepest_formula = 256;

bool gives_count(const Node& node) {
  return (node.is("NonZero") || node.is("NonMaxSuppression") ||
          node.is("LeadingIndices", "lamina")) &&
         node.has_output(0) && node.has_output(1);
}

// Returns the values of the counts at which a formula is tried. The first trial has the bounds.
std::vector<IndexList> trials_of(const IndexList& bounds) {
  std::vector<IndexList> trials(5);
  for (const int64_t bound : bounds) {
    const int64_t values[] = {bound, 0, std::min<int64_t>(bound, 1), bound / 2,
                              std::max<int64_t>(bound - 1, 0)};
    for (size_t i = 0; i < trials.size(); ++i) trials[i].push_back(values[i]);
  }
  // Counts that only moved together would hide their difference.
  for (size_t i = 0; bounds.size() > 1 && i < bounds.size(); ++i) {
    trials.emplace_back(bounds)[i] = 0;
    trials.emplace_back(bounds.size(), 0)[i] = bounds[i];
  }
  return trials;
}

}  // namespace

bool Extents::has_count(const Tensor& x) {
  return axis_of(x) >= 0 && gives_count(graph().producer(graph().bound_of(x).source));
}

Tensor Extents::count(const Tensor& x, int axis) {
  const Editor::Bound bound = graph().bound_of(x);
  if (bound.axis != axis) return number(x.dim(axis));
  const Node source = graph().producer(bound.source);
  require(gives_count(source), "the layer that finds that size does not give it as a tensor");
  // A view may have taken only the first entries.
  const bool is_capped = x.dim(axis) < bound.source.dim(axis_of(bound.source));
  return is_capped ? add("Min", {source.output(1), number(x.dim(axis))}) : source.output(1);
}

Tensor Extents::real_shape(const Tensor& x) {
  std::vector<Tensor> extents;
  for (int axis = 0; axis < x.rank(); ++axis) extents.push_back(reshape(count(x, axis), {1}));
  return add("Concat", extents, {{"axis", 0}});
}

Tensor Extents::padded(const Tensor& x) {
  return axis_of(x) < 0 ? x : add("Identity", {x}, {{LAMINA_READS_PADDING, 1}});
}

Tensor Extents::filled(const Tensor& x, int axis, const Tensor& count, float value) {
  return graph().add({"lamina",
                      "FillPadding",
                      1,
                      {x, count, scalar(value, x.dtype())},
                      {{"axis", axis}, {LAMINA_READS_PADDING, 1}}});
}

Tensor Extents::leading(const std::vector<Tensor>& counts, int64_t most) {
  return graph().add_with_outputs({"lamina", "LeadingIndices", 1, counts, {{"most", most}}, 2})[0];
}

std::vector<Tensor> Extents::inputs() const {
  return {abi()->inputs, abi()->inputs + input_count()};
}

std::vector<Tensor> Extents::copy(const Node& node, std::vector<Tensor> inputs, int output_count) {
  return graph().add_with_outputs({.domain = node.abi()->domain,
                                   .type = node.abi()->type,
                                   .opset = node.opset(),
                                   .inputs = std::move(inputs),
                                   .output_count = output_count,
                                   .inherits = node});
}

std::optional<int64_t> Extents::bound_of_count(const Tensor& x) {
  const Node source = graph().producer(x);
  if (!gives_count(source) || source.output(1) != x) return std::nullopt;
  return source.output(0).dim(axis_of(source.output(0)));
}

bool Extents::is_computable(const Tensor& x, int depth) {
  if (!x || x.is_constant() || bound_of_count(x)) return true;
  if (x.count() > longest_list || axis_of(x) >= 0 || depth == deepest_formula) return false;
  if (const auto known = computable_.find(x.abi()); known != computable_.end())
    return known->second;
  const Node node = graph().producer(x);
  bool holds = static_cast<bool>(node);
  for (int i = 0; holds && i < node.input_count(); ++i) {
    holds = is_computable(node.optional_input(i), depth + 1);
  }
  return computable_[x.abi()] = holds;
}

bool Extents::follows_counts(const Tensor& x) {
  return x && !x.is_constant() && is_computable(x, 0);
}

void Extents::find_counts(const Tensor& x, std::vector<Tensor>& counts, Values& seen) {
  if (!x || x.is_constant() || !seen.emplace(x.abi(), x).second) return;
  if (bound_of_count(x)) return counts.push_back(x);
  const Node node = graph().producer(x);
  for (int i = 0; i < node.input_count(); ++i) find_counts(node.optional_input(i), counts, seen);
}

// Adds the formula again with the constants that `known` has for the counts, so that Lamina folds
// it.
Tensor Extents::computed(const Tensor& x, Values& known) {
  if (!x || x.is_constant()) return x;
  if (known.contains(x.abi())) return known[x.abi()];
  const Node node = graph().producer(x);
  std::vector<Tensor> operands;
  for (int i = 0; i < node.input_count(); ++i) {
    operands.push_back(computed(node.optional_input(i), known));
  }
  const std::vector<Tensor> results = copy(node, operands, node.output_count());
  for (int i = 0; i < node.output_count(); ++i) known[node.abi()->outputs[i]] = results[i];
  return known[x.abi()];
}

std::optional<Envelope> Extents::envelope(const Tensor& x) {
  if (!is_index_type(x.dtype()) || x.count() > max_rank || !is_computable(x, 0))
    return std::nullopt;
  std::vector<Tensor> counts;
  Values seen;
  find_counts(x, counts, seen);
  IndexList bounds;
  for (const Tensor& count : counts) bounds.push_back(bound_of_count(count).value());
  Envelope found;
  for (const IndexList& trial : trials_of(bounds)) {
    Values known;
    for (size_t i = 0; i < counts.size(); ++i) known[counts[i].abi()] = number(trial[i]);
    const IndexList values = computed(x, known).ints();
    if (found.at_bounds.empty()) found.at_bounds = found.most = values;
    for (size_t i = 0; i < values.size(); ++i) {
      const auto place = static_cast<int64_t>(i);
      if (values[i] != found.at_bounds[i] && !contains(found.varying, place))
        found.varying.push_back(place);
      found.most[i] = std::max(found.most[i], values[i]);
    }
  }
  return found;
}

bool apply_rewrite(const Node& anchor, Editor& graph, Outputs (*rewrite)(Extents&)) {
  // A node that lacks what the rewrites take for granted is for its layer to refuse.
  if (!anchor.has_input(0)) return false;
  for (int i = 0; i < anchor.output_count(); ++i) {
    if (!anchor.has_output(i)) continue;
    const Editor::Bound bound = graph.bound_of(anchor.output(i));
    if (bound.axis >= 0 && bound.source != anchor.output(i)) return false;
  }
  Extents node(anchor, graph);
  const Outputs outputs = rewrite(node);
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (anchor.has_output(i)) graph.replace(i, outputs[i]);
  }
  return !outputs.empty();
}

}  // namespace lamina::bounded
