// Lowers the operators that read a sequence. Lamina has replaced the sequence by its members, so
// those are the node's first inputs.
#include <algorithm>

#include "composite/lowering.hpp"

namespace lamina::composite {
namespace {

struct SequenceAt : Lowering<SequenceAt> {
  static constexpr Id anchor{"", "SequenceAt"};
  static constexpr const char* examples[] = {
      "input f32[1] = {1}, input f32[2] = {2,3}, i64[] = {-1} -> f32[2] = {2,3}"};

  static Tensor lower(NodeWriter& node) {
    const int count = node.input_count() - 1;
    require(count >= 0 && node.input(count).count() == 1, "the position must be one value");
    const int64_t index = node.input(count).ints()[0];
    require(index >= -count && index < count, "there is no member ", index, " among ", count);
    return node.add("Identity", {node.input(static_cast<int>(index < 0 ? index + count : index))});
  }
};

struct SequenceLength : Lowering<SequenceLength> {
  static constexpr Id anchor{"", "SequenceLength"};
  static constexpr const char* examples[] = {"f32[1], f32[3] -> i64[] = {2}"};

  static Tensor lower(NodeWriter& node) {
    return node.graph().constant<int64_t>({}, {node.input_count()});
  }
};

struct ConcatFromSequence : Lowering<ConcatFromSequence> {
  static constexpr Id anchor{"", "ConcatFromSequence"};
  static constexpr const char* examples[] = {
      "input f32[2] = {1,2}, input f32[2] = {3,4}; axis=1 new_axis=1 -> f32[2,2] = {1,3,2,4}"};

  static Tensor lower(NodeWriter& node) {
    require(node.input_count() > 0, "the sequence is empty, so the result has no shape");
    const auto axis = node.attribute<int64_t>("axis");
    std::vector<Tensor> parts;
    for (int i = 0; i < node.input_count(); ++i) {
      parts.push_back(node.attribute("new_axis", false)
                          ? node.add("Unsqueeze", {node.input(i), node.ints({axis})})
                          : node.input(i));
    }
    // The importer sets this for an output of a Scan that is filled from its end.
    if (node.attribute("lamina.reverse", false)) std::reverse(parts.begin(), parts.end());
    return node.add("Concat", parts, {{"axis", axis}});
  }
};

}  // namespace

LAMINA_REGISTER(SequenceAt, SequenceLength, ConcatFromSequence)

}  // namespace lamina::composite
