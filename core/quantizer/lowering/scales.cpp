#include "core/quantizer/lowering/scales.hpp"

#include <cmath>

#include "core/quantizer/calibration/ranges.hpp"
#include "core/quantizer/disjoint_sets.hpp"
#include "core/quantizer/lowering/tables.hpp"

namespace lamina::core::quantizer {
namespace {

using Mode = PrecisionAssignment::Mode;

// A tensor that other layers read too gives up at most this much resolution to spare a conversion.
constexpr double most_coarsening = 1.5;

double width_of(Range range) {
  range = joined(range, {});
  return static_cast<double>(range.high) - range.low;
}

// Tensors that share one scale. Its range covers only those that a layer computes with or that
// leave the model, since the values that a clamp cuts off or a view drops need no integers.
struct Group {
  std::optional<QuantParams> fixed;
  std::optional<Range> needed;
  // The narrowest width that any member needed before it joined the group.
  double finest = INFINITY;

  void need(Range range) {
    needed = joined(needed.value_or(range), range);
    finest = width_of(*needed);
  }
  double width() const {
    return fixed ? width_of(fixed->range()) : width_of(needed.value_or(Range{}));
  }
};

class Grouping {
 public:
  Grouping(const Recipe& recipe, const PrecisionAssignment& assignment,
           const QuantizeContext& context)
      : model_(*recipe.model),
        graph_(model_.graph),
        assignment_(assignment),
        calibration_(*recipe.calibration),
        rule_(recipe.range_rule),
        cache_(*recipe.cache),
        context_(context),
        groups_(2 * graph_.tensors.size()),
        sets_(groups_.size()) {}

  std::vector<QuantParams> run(const Requests& requests) {
    const int count = static_cast<int>(graph_.nodes.size());
    fix(requests);
    for (int index = 0; index < count; ++index) join_through(index);
    for (int index = 0; index < count; ++index) note_reads(index);
    for (const Output& output : graph_.outputs)
      need(output.tensor, assignment_.written[output.tensor]);
    for (int index = count - 1; index >= 0; --index) join_inputs(index);
    for (int index = 0; index < count; ++index) leave_bits_unused(index);

    std::vector<QuantParams> params;
    for (TensorId id = 0; id < std::ssize(graph_.tensors); ++id) {
      for (const Precision precision : {Precision::int8, Precision::int16}) {
        const Group& group = group_of(id, precision);
        params.push_back(group.fixed ? *group.fixed
                                     : covering(group.needed.value_or(seen(id)), precision));
      }
    }
    return params;
  }

 private:
  QuantParams covering(Range range, Precision precision) const {
    return QuantParams::covering(range, precision, context_.options.symmetric_activations);
  }
  Group& group_of(TensorId id, Precision precision) {
    return groups_[sets_.find_set(Scales::slot_of(id, precision))];
  }

  Range seen(TensorId id) const {
    return calibration_.tensors.empty() ? Range{} : calibration_.tensors[id].seen();
  }

  // The last node of the one table that reads the tensor, if nothing else does.
  int only_table(TensorId id) const {
    if (model_.links.is_output[id] || tables_of_[id].size() != 1) return no_node;
    for (const int reader : model_.links.readers[id]) {
      if (assignment_.choices[reader].mode != Mode::table || assignment_.choices[reader].root != id)
        return no_node;
    }
    // Gains at the end of a table change nothing of where it is flat.
    const int last = tables_of_[id][0];
    if (model_.is_smoothing(last)) return no_node;
    const bool ends_in_gains = model_.facts[last].rescales_channels;
    return ends_in_gains ? model_.links.producer[graph_.nodes[last].inputs[0]] : last;
  }

  // Whether the tensor leaves the model, and an 8-bit layer wrote it in 16 bits. There may be views
  // between that layer and the tensor.
  bool is_widened_output(TensorId id) const {
    if (!assignment_.leaves_model[id]) return false;
    int producer = model_.links.producer[id];
    while (producer != no_node && model_.facts[producer].traits.is_view) {
      id = graph_.nodes[producer].inputs[0];
      producer = model_.links.producer[id];
    }
    return producer != no_node && assignment_.choices[producer].precision == Precision::int8 &&
           assignment_.written[id] == Precision::int16;
  }

  Range own_range(TensorId id, Precision precision) const {
    const Tensor& tensor = graph_[id];
    if (const std::optional<QuantParams>& fixed = given_[Scales::slot_of(id, precision)])
      return fixed->range();
    if (tensor.is_constant()) return values_of(model_, calibration_, id)->seen();
    // The tensor's writer was rescaled so that each channel spans 0 to 255. With 16 bits there is
    // room to spare on both sides, which a transformer needs: some of its channels respond only to
    // inputs that no sample was like.
    if (!tensor.equalization.zero_points.empty())
      return precision == Precision::int8 ? Range{0, 255} : Range{-255, 510};
    // Gains made every channel fill the range, also one that was almost idle on the samples.
    // Sixteen bits never needed those gains, and can spare more room for what other data hold.
    if (precision == Precision::int16 && tensor.equalization &&
        context_.options.precision == Precision::int8)
      return with_headroom(with_headroom(with_headroom(seen(id))));
    // An 8-bit layer's 16-bit result has bits to spare, so its range is made symmetric. Scores that
    // were low on every sample may be high on other data.
    if (precision == Precision::int16 && is_widened_output(id))
      return with_headroom({-reach_of(seen(id)), reach_of(seen(id))});
    const int last = only_table(id);
    const auto [known, is_new] = cache_.ranges.try_emplace({id, precision, rule_, last});
    if (is_new) known->second = calibrated_range(id, precision, last);
    return known->second;
  }

  // Applies the recipe's RangeRule, or the rule for 16 bits. `last` is the last node of the only
  // table that reads the tensor, or no_node.
  Range calibrated_range(TensorId id, Precision precision, int last) const {
    Curve curve;
    if (last != no_node) {
      curve = [this, last](const std::vector<float>& arguments) {
        return evaluate_table(model_, assignment_, last, arguments, context_.registry);
      };
    }
    if (precision == Precision::int16) {
      return curve ? without_flat_ends(with_headroom(seen(id)), curve) : with_headroom(seen(id));
    }
    // An input is often an image, whose 256 levels the extremes meet exactly.
    if (model_.links.producer[id] == no_node) return seen(id);
    Range range = seen(id);
    switch (rule_) {
      case RangeRule::extremes: return range;
      case RangeRule::with_tails: break;
      case RangeRule::least_error:
        // An output is never clipped, since its extremes are what the application looks for.
        if (model_.links.is_output[id]) break;
        range = least_error_range(calibration_.tensors[id], context_.options.symmetric_activations,
                                  curve);
    }
    return with_room_for_tails(range, calibration_.tensors[id]);
  }

  void need(TensorId id, Precision precision) {
    if (precision == Precision::f32 || graph_[id].dtype != DType::f32) return;
    const int slot = Scales::slot_of(id, precision);
    if (is_noted_[slot]) return;
    is_noted_[slot] = true;
    if (Group& group = group_of(id, precision); !group.fixed) group.need(own_range(id, precision));
  }

  // Sets the parameters that are given rather than calibrated. The model's encoding wins over an
  // override's range, which wins over a range that the layer fixes.
  void fix(const Requests& requests) {
    const auto fix_range = [&](TensorId id, Range range) {
      for (const Precision precision : {Precision::int8, Precision::int16}) {
        given_[Scales::slot_of(id, precision)] = covering(range, precision);
      }
    };
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      const Node& node = graph_.nodes[index];
      const PrecisionAssignment::Choice& choice = assignment_.choices[index];
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const lamina_output_rule& rule = model_.facts[index].roles.outputs[i];
        if (node.outputs[i] == no_tensor) continue;
        if (choice.mode == Mode::kernel && rule.rule == LAMINA_SCALE_FIXED) {
          fix_range(node.outputs[i], {rule.low, rule.high});
        }
        if (requests.ranges[index]) fix_range(node.outputs[i], *requests.ranges[index]);
      }
      if (choice.mode == Mode::table && !assignment_.is_inside_table[node.outputs[0]]) {
        tables_of_[choice.root].push_back(index);
      }
    }
    for (TensorId id = 0; id < std::ssize(graph_.tensors); ++id) {
      if (const std::optional<QuantParams> encoding = QuantParams::pinned(graph_[id])) {
        // A 16-bit encoding may span far more than is used, so samples give a better 8-bit range.
        if (encoding->precision == Precision::int8 || calibration_.tensors.empty())
          fix_range(id, encoding->range());
        given_[Scales::slot_of(id, encoding->precision)] = encoding;
      }
    }
    for (size_t slot = 0; slot < groups_.size(); ++slot) groups_[slot].fixed = given_[slot];
  }

  bool join(TensorId a, TensorId b, Precision precision) {
    const Group first = group_of(a, precision), second = group_of(b, precision);
    if (first.fixed && second.fixed && first.fixed != second.fixed) return false;
    sets_.union_set(Scales::slot_of(a, precision), Scales::slot_of(b, precision));
    Group& both = group_of(a, precision);
    both = {first.fixed ? first.fixed : second.fixed, first.needed};
    if (second.needed) both.need(*second.needed);
    both.finest = std::min(first.finest, second.finest);
    return true;
  }
  bool are_joined(TensorId a, TensorId b, Precision precision) {
    return &group_of(a, precision) == &group_of(b, precision);
  }

  // Joins a layer's results with its leading operand, where they can stay on one scale.
  void join_through(int index) {
    const Node& node = graph_.nodes[index];
    const Facts& facts = model_.facts[index];
    const PrecisionAssignment::Choice& choice = assignment_.choices[index];
    if (is_lone_clamp(model_, assignment_, index) &&
        model_.links.only_reader(choice.root) == index) {
      join(choice.root, node.outputs[0], choice.precision);
    }
    if (choice.mode != Mode::kernel || !facts.shares_scale) return;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == no_tensor || facts.roles.outputs[i].rule != LAMINA_SCALE_SAME)
        continue;
      // A range that was given for a part must not clip what else reads the whole.
      const TensorId leader = leading_operand(node, facts);
      const bool may_clip = group_of(node.outputs[i], choice.precision).fixed &&
                            !group_of(leader, choice.precision).fixed &&
                            leader != node.outputs[i] &&
                            (model_.links.only_reader(leader) != index || node.outputs.size() > 1);
      if (!may_clip) join(leader, node.outputs[i], choice.precision);
    }
  }

  void note_reads(int index) {
    const Node& node = graph_.nodes[index];
    const Facts& facts = model_.facts[index];
    const PrecisionAssignment::Choice& choice = assignment_.choices[index];
    if (choice.mode == Mode::table) {
      if (assignment_.is_inside_table[node.outputs[0]]) return;
      if (!are_joined(choice.root, node.outputs[0], choice.precision))
        need(choice.root, choice.precision);
      if (assignment_.written[choice.root] != choice.precision)
        need(choice.root, assignment_.written[choice.root]);
      return;
    }
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const TensorId id = node.inputs[i];
      if (id == no_tensor) continue;
      const bool is_activation =
          choice.mode == Mode::kernel && facts.roles.inputs[i].role == LAMINA_ROLE_ACTIVATION;
      if (!is_activation || assignment_.written[id] != choice.precision)
        need(id, assignment_.written[id]);
      if (!is_activation) continue;
      const auto is_passed_on = [&](TensorId output) {
        return output == no_tensor || facts.activations.size() > 1 ||
               are_joined(id, output, choice.precision);
      };
      if (!facts.only_moves() || !facts.shares_scale ||
          !std::all_of(node.outputs.begin(), node.outputs.end(), is_passed_on)) {
        need(id, choice.precision);
      }
    }
  }

  // Joins the inputs of a layer of several activations with its result, where that costs little. It
  // is called from the last node to the first, so the result's range is settled by then.
  void join_inputs(int index) {
    const Node& node = graph_.nodes[index];
    const Facts& facts = model_.facts[index];
    const Precision precision = assignment_.choices[index].precision;
    if (assignment_.choices[index].mode != Mode::kernel || !facts.shares_scale ||
        facts.activations.size() < 2) {
      return;
    }
    const TensorId result = leading_operand(node, facts);
    for (const int input : facts.activations) {
      const TensorId id = node.inputs[input];
      if (!facts.only_moves()) group_of(result, precision).need(own_range(id, precision));
    }
    for (const int input : facts.activations) {
      const TensorId id = node.inputs[input];
      if (graph_[id].is_constant() || are_joined(id, result, precision)) continue;
      if (!can_share(group_of(id, precision), group_of(result, precision)) ||
          !join(id, result, precision)) {
        need(id, precision);
      }
    }
  }

  // Widens the range of an activation for which an int16 layer asks fewer bits. That is only for
  // speed, so it is not done where the user wants the whole model in 16 bits.
  void leave_bits_unused(int index) {
    const PrecisionAssignment::Choice& choice = assignment_.choices[index];
    if (choice.mode != Mode::kernel || choice.precision != Precision::int16 ||
        context_.options.precision != Precision::int8) {
      return;
    }
    for (const int input : model_.facts[index].activations) {
      const TensorId id = graph_.nodes[index].inputs[input];
      const int bits = model_.facts[index].roles.inputs[input].wide_bits;
      if (bits == 0 || bits == 16 || graph_[id].is_constant()) continue;
      const auto factor = static_cast<float>(1 << (16 - bits));
      group_of(id, Precision::int16).need({seen(id).low * factor, seen(id).high * factor});
    }
  }

  static bool can_share(const Group& part, const Group& whole) {
    if (part.fixed) return part.fixed == whole.fixed;
    if (!part.needed) return true;
    const Range theirs = whole.fixed ? whole.fixed->range() : whole.needed.value_or(Range{});
    const double width = width_of(joined(*part.needed, theirs));
    return width <= most_coarsening * part.finest &&
           width <= (whole.fixed ? whole.width() : most_coarsening * whole.finest);
  }

  const FloatModel& model_;
  const Graph& graph_;
  const PrecisionAssignment& assignment_;
  const Calibration& calibration_;
  RangeRule rule_;
  LoweringCache& cache_;
  const QuantizeContext& context_;
  std::vector<Group> groups_;  // By slot; valid for the sets' representatives.
  DisjointSets sets_;
  std::vector<std::optional<QuantParams>> given_{groups_.size()};
  std::vector<bool> is_noted_ = std::vector<bool>(groups_.size());
  // By root: the last node of each table.
  std::vector<std::vector<int>> tables_of_{graph_.tensors.size()};
};

}  // namespace

Scales::Scales(const Recipe& recipe, const PrecisionAssignment& assignment,
               const QuantizeContext& context)
    : params_(Grouping(recipe, assignment, context).run(recipe.requests)) {}

TensorId leading_operand(const Node& node, const Facts& facts) {
  for (size_t i = 0; i < node.outputs.size() && facts.activations.size() > 1; ++i) {
    if (node.outputs[i] != no_tensor && facts.roles.outputs[i].rule == LAMINA_SCALE_SAME) {
      return node.outputs[i];
    }
  }
  return node.inputs[facts.activations[0]];
}

}  // namespace lamina::core::quantizer
