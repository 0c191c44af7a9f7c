#include "core/quantizer/precision/assignment.hpp"

#include <algorithm>
#include <cmath>

#include "core/quantizer/quant_params.hpp"

namespace lamina::core::quantizer {
namespace {

using Mode = PrecisionAssignment::Mode;

// The ends of a grid that covered more could overflow f32.
constexpr float largest_reach = 1e30F;
// A part of a tensor shares the tensor's scale. It gets 16 bits rather than lose two of its eight.
constexpr float most_steps_lost = 4;

class PrecisionAssigner {
 public:
  PrecisionAssigner(const FloatModel& model, const Calibration& calibration,
                    const Requests& requests)
      : model_(model),
        graph_(model.graph),
        calibration_(calibration),
        requests_(requests),
        has_samples_(!calibration.tensors.empty()),
        tensors_(graph_.tensors.size()) {
    find_ranged_tensors();
    find_tensors_needed_in_f32();
  }

  PrecisionAssignment run() {
    // A tensor that must exist anyway is the better root for the tables that follow it: the layer
    // before it then keeps a single reader, and can take its table as an epilogue. The first round
    // finds those tensors, and the second round ends tables at them.
    assign();
    for (size_t id = 0; id < tensors_.size(); ++id)
      tensors_[id].ends_table |= !assignment_.is_inside_table[id];
    assign();
    assignment_.leaves_model = model_.links.is_output;
    for (int index = node_count() - 1; index >= 0; --index) pass_demand_back(index);
    for (int index = 0; index < node_count(); ++index) settle(index);
    return std::move(assignment_);
  }

 private:
  struct State {
    bool has_range = false;
    bool ends_table = false;
    // No integer layer reads it, other than light ones that lead only to f32 readers.
    bool is_needed_in_f32 = true;
    bool has_f32_reader = false;     // Some layer reads it in f32, perhaps behind light ones.
    std::optional<Precision> asked;  // What the user asked of the layers that it comes from.
    bool is_unrounded = true;        // Its values come from the application or from an f32 layer.
    Precision demand = Precision::int8;  // The widest precision that a layer reads it in.
  };

  // These two functions skip constants and absent operands.
  template <class Test>
  bool all_variables(const std::vector<TensorId>& operands, const Test& test) const {
    bool all = true;
    for_each_variable(graph_, operands, [&](TensorId id) { all = all && test(id); });
    return all;
  }
  template <class Test>
  bool any_variable(const std::vector<TensorId>& operands, const Test& test) const {
    return !all_variables(operands, [&](TensorId id) { return !test(id); });
  }
  int node_count() const { return static_cast<int>(graph_.nodes.size()); }

  // Light layers cost little, and take the precision of the values that reach them.
  bool is_light(int index) const {
    return model_.facts[index].shares_scale || model_.facts[index].is_tabulable();
  }
  // Whether neither the user nor the model sets the node's precision.
  bool is_free(int index) const {
    return !requests_.precisions[index] && !pinned_precision(graph_.nodes[index].outputs);
  }

  void find_ranged_tensors() {
    for (TensorId id = 0; id < std::ssize(tensors_); ++id) {
      const Tensor& tensor = graph_[id];
      if (tensor.dtype != DType::f32) continue;
      const Histogram* values = values_of(model_, calibration_, id);
      tensors_[id].has_range =
          (!tensor.is_constant() && QuantParams::pinned(tensor)) ||
          (values != nullptr && values->is_finite() && reach_of(values->seen()) < largest_reach);
    }
    for (int index = 0; index < node_count(); ++index) {
      if (!requests_.ranges[index]) continue;
      for_each_variable(graph_, graph_.nodes[index].outputs, [&](TensorId id) {
        if (graph_[id].dtype == DType::f32 && !QuantParams::pinned(graph_[id]))
          tensors_[id].has_range = tensors_[id].ends_table = true;
      });
    }
  }

  void find_tensors_needed_in_f32() {
    for (int index = node_count() - 1; index >= 0; --index) {
      const Node& node = graph_.nodes[index];
      const Precision wanted = wanted_precision(index);
      const bool passes_on = is_free(index) && is_light(index) && wanted != Precision::f32;
      const bool has_kernel = kernel_precision(index, wanted) != Precision::f32;
      const bool is_f32 =
          wanted == Precision::f32 || (!has_kernel && !model_.facts[index].is_tabulable());
      const bool all_f32 =
          all_variables(node.outputs, [&](TensorId id) { return tensors_[id].is_needed_in_f32; });
      const bool any_f32 =
          any_variable(node.outputs, [&](TensorId id) { return tensors_[id].has_f32_reader; });
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (node.inputs[i] == no_tensor) continue;
        const bool is_opaque = has_kernel && !is_activation(index, i);
        State& input = tensors_[node.inputs[i]];
        input.is_needed_in_f32 &= is_opaque || (passes_on ? all_f32 : is_f32);
        input.has_f32_reader |= is_opaque || (passes_on ? any_f32 : is_f32);
      }
    }
  }

  bool is_activation(int index, int input) const {
    return model_.facts[index].roles.inputs[input].role == LAMINA_ROLE_ACTIVATION;
  }

  // Returns the widest precision among the encodings of these tensors.
  std::optional<Precision> pinned_precision(const std::vector<TensorId>& operands) const {
    std::optional<Precision> widest;
    for_each_variable(graph_, operands, [&](TensorId id) {
      if (const auto params = QuantParams::pinned(graph_[id]))
        widest = std::max(widest, std::optional(params->precision));
    });
    return widest;
  }

  Precision wanted_precision(int index) const {
    if (requests_.precisions[index]) return *requests_.precisions[index];
    const Node& node = graph_.nodes[index];
    const std::optional<Precision> of_outputs = pinned_precision(node.outputs);
    if (!of_outputs && has_samples_) return wider(requests_.precision, requests_.floors[index]);
    if (pinned_precision(node.inputs) == Precision::int8 && model_.facts[index].takes_int8 &&
        model_.facts[index].roles.outputs[0].widens) {
      return Precision::int8;  // Its kernel writes whichever width is pinned.
    }
    return std::max(of_outputs, pinned_precision(node.inputs)).value_or(requests_.precision);
  }

  // Returns the precision that the layer can run in: the wanted one, else int16, else f32.
  Precision kernel_precision(int index, Precision wanted) const {
    const Node& node = graph_.nodes[index];
    const Facts& facts = model_.facts[index];
    const auto has_range = [&](TensorId id) {
      return graph_[id].dtype != DType::f32 || tensors_[id].has_range;
    };
    const int weight = facts.roles.find(LAMINA_ROLE_WEIGHT);
    const bool needs_samples =
        facts.roles.summary.inner_count > 0 ||
        (weight >= 0 && facts.roles.summary.linear && !graph_[node.inputs[weight]].encoding);
    if (wanted == Precision::f32 || !all_variables(node.outputs, has_range) ||
        (needs_samples && !has_samples_) ||
        !std::all_of(facts.activations.begin(), facts.activations.end(),
                     [&](int input) { return has_range(node.inputs[input]); })) {
      return Precision::f32;
    }
    return facts.takes(wanted) ? wanted : facts.takes_int16 ? Precision::int16 : Precision::f32;
  }

  Precision light_precision(int index) const {
    const Node& node = graph_.nodes[index];
    const auto is_real = [&](TensorId id) { return graph_[id].dtype == DType::f32; };
    const auto all_inputs = [&](const auto& test) {
      return all_variables(node.inputs, [&](TensorId id) { return !is_real(id) || test(id); });
    };
    if (!any_variable(node.inputs, is_real)) return wanted_precision(index);

    // Rounding would buy nothing between two f32 layers, or between the application and one.
    const bool has_f32_reader =
        any_variable(node.outputs, [&](TensorId id) { return tensors_[id].has_f32_reader; });
    const auto comes_in_f32 = [&](TensorId id) {
      return tensors_[id].is_unrounded && !QuantParams::pinned(graph_[id]) &&
             (has_f32_reader || model_.links.producer[id] != no_node);
    };
    if (all_inputs([&](TensorId id) { return tensors_[id].asked == Precision::f32; }) ||
        (all_inputs(comes_in_f32) &&
         all_variables(node.outputs, [&](TensorId id) { return tensors_[id].is_needed_in_f32; }))) {
      return Precision::f32;
    }
    for (const Precision precision : {Precision::int8, Precision::int16}) {
      if (all_inputs([&](TensorId id) { return tensors_[id].asked == precision; }))
        return wider(precision, requests_.floors[index]);
    }
    return wanted_precision(index);
  }

  // The tensor that the node's output is a pointwise function of, if there is just one.
  TensorId root_of(int index, Precision precision) const {
    const Node& node = graph_.nodes[index];
    const Facts& facts = model_.facts[index];
    if (!facts.is_tabulable() || node.outputs.size() != 1 || node.precision != Precision::f32 ||
        node.epilogue) {
      return no_tensor;
    }
    TensorId root = no_tensor;
    for (const TensorId id : node.reads()) {
      if (graph_[id].is_constant()) {
        if (graph_[id].shape.product() != 1 && !facts.rescales_channels) return no_tensor;
        continue;
      }
      const int producer = model_.links.producer[id];
      // Channels that were rescaled for their readers are the result of a table, never part of one.
      const bool goes_on = producer != no_node &&
                           assignment_.choices[producer].mode == Mode::table &&
                           assignment_.choices[producer].precision == precision &&
                           !(tensors_[id].ends_table && tensors_[id].has_range) &&
                           !(model_.facts[producer].rescales_channels && graph_[id].equalization);
      const TensorId own = goes_on ? assignment_.choices[producer].root : id;
      if (root != no_tensor && own != root) return no_tensor;
      root = own;
    }
    const bool fits = root != no_tensor && tensors_[root].has_range &&
                      graph_[root].shape == graph_[node.outputs[0]].shape;
    return fits ? root : no_tensor;
  }

  PrecisionAssignment::Choice choice_of(int index) const {
    const Node& node = graph_.nodes[index];
    const Facts& facts = model_.facts[index];
    if (facts.is_conversion) {
      const Tensor& input = graph_[node.inputs[0]];
      if (input.dtype != DType::f32 && !input.quantization) return {};
      const bool rounds =
          tensors_[node.outputs[0]].has_range && (QuantParams::pinned(graph_[node.outputs[0]]) ||
                                                  !tensors_[node.outputs[0]].is_needed_in_f32);
      return {Mode::conversion, rounds ? wanted_precision(index) : Precision::f32};
    }
    Precision precision =
        is_light(index) && is_free(index) ? light_precision(index) : wanted_precision(index);
    const bool follows = is_free(index) && facts.only_moves() && facts.shares_scale;
    if (!follows && precision != Precision::f32) {
      if (const TensorId root = root_of(index, precision); root != no_tensor)
        return {Mode::table, precision, root};
    }
    precision = kernel_precision(index, precision);
    return {precision == Precision::f32 ? Mode::as_is : Mode::kernel, precision, no_tensor,
            follows};
  }

  // An override reaches on through the light layers that read nothing but its results.
  std::optional<Precision> asked_precision(int index) const {
    if (requests_.precisions[index] || !is_light(index)) return requests_.precisions[index];
    const Precision own = assignment_.choices[index].precision;
    const std::vector<TensorId>& inputs = graph_.nodes[index].inputs;
    const auto is_asked = [&](TensorId id) { return tensors_[id].asked == own; };
    return any_variable(inputs, is_asked) && all_variables(inputs, is_asked) ? std::optional(own)
                                                                             : std::nullopt;
  }

  // Chooses each node's own precision, from the first node to the last.
  void assign() {
    assignment_ = {
        {}, std::vector(tensors_.size(), Precision::f32), std::vector<bool>(tensors_.size())};
    for (int index = 0; index < node_count(); ++index) {
      const Node& node = graph_.nodes[index];
      const PrecisionAssignment::Choice choice = assignment_.choices.emplace_back(choice_of(index));
      const std::optional<Precision> asked = asked_precision(index);
      // A view of unrounded values, such as the application's f32 inputs, is itself unrounded.
      const bool is_unrounded =
          choice.follows && all_variables(node.inputs, [&](TensorId id) {
            return tensors_[id].is_unrounded && !QuantParams::pinned(graph_[id]);
          });
      for_each_variable(graph_, node.outputs, [&](TensorId id) {
        if (graph_[id].dtype != DType::f32 && choice.mode != Mode::table) return;
        const bool is_precise = choice.mode == Mode::kernel && model_.facts[index].is_precise(id);
        assignment_.written[id] = is_precise ? Precision::f32 : choice.precision;
        tensors_[id].is_unrounded = is_unrounded || assignment_.written[id] == Precision::f32;
        tensors_[id].asked = is_precise || QuantParams::pinned(graph_[id]) ? std::nullopt : asked;
      });
    }
    for (int index = node_count() - 1; index >= 0; --index) close_table(index);
  }

  // Decides whether a table ends at this node. If it does, its result needs a range, and without
  // one the node runs in f32 after all.
  void close_table(int index) {
    PrecisionAssignment::Choice& choice = assignment_.choices[index];
    if (choice.mode != Mode::table) return;
    const TensorId id = graph_.nodes[index].outputs[0];
    const auto goes_on = [&](int reader) {
      const PrecisionAssignment::Choice& next = assignment_.choices[reader];
      return next.mode == Mode::table && next.root == choice.root &&
             next.precision == choice.precision;
    };
    const std::vector<int>& readers = model_.links.readers[id];
    assignment_.is_inside_table[id] =
        !model_.links.is_output[id] && std::all_of(readers.begin(), readers.end(), goes_on);
    if (assignment_.is_inside_table[id] || tensors_[id].has_range) return;
    choice = {};
    assignment_.written[id] = Precision::f32;
  }

  Precision demand_on_outputs(int index) const {
    Precision demand = Precision::int8;
    for_each_variable(graph_, graph_.nodes[index].outputs,
                      [&](TensorId id) { demand = wider(demand, tensors_[id].demand); });
    return demand;
  }
  bool leaves_model(int index) const {
    return any_variable(graph_.nodes[index].outputs,
                        [&](TensorId id) { return assignment_.leaves_model[id]; });
  }

  bool selects_narrow_part(int index) const {
    const Node& node = graph_.nodes[index];
    if (!has_samples_ || !model_.selects_part(index) || graph_[node.inputs[0]].is_constant())
      return false;
    const float whole = reach_of(calibration_.tensors[node.inputs[0]].seen());
    return any_variable(node.outputs, [&](TensorId id) {
      return reach_of(calibration_.tensors[id].seen()) * most_steps_lost < whole;
    });
  }

  // Tells the node's inputs which precision it reads them in. It is called from the last node to
  // the first, so the demand on the node's outputs is complete.
  void pass_demand_back(int index) {
    const Node& node = graph_.nodes[index];
    PrecisionAssignment::Choice& choice = assignment_.choices[index];
    choice.follows |= is_free(index) && is_lone_clamp(model_, assignment_, index);
    Precision demand = choice.precision;
    if (choice.follows) {
      demand = wider(demand_on_outputs(index),
                     choice.mode == Mode::table ? choice.precision : requests_.floors[index]);
      if (selects_narrow_part(index)) demand = wider(demand, Precision::int16);
    }
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const TensorId id = node.inputs[i];
      if (id == no_tensor) continue;
      const bool is_opaque = choice.mode == Mode::kernel && !is_activation(index, i);
      tensors_[id].demand = wider(tensors_[id].demand, is_opaque ? Precision::f32 : demand);
      if (choice.follows && leaves_model(index)) assignment_.leaves_model[id] = true;
    }
  }

  Precision follower_precision(int index) const {
    const Node& node = graph_.nodes[index];
    const PrecisionAssignment::Choice& choice = assignment_.choices[index];
    // The parts of a concatenation that leaves the model, such as boxes and scores, share no scale.
    const Precision wanted = leaves_model(index)
                                 ? Precision::f32
                                 : wider(demand_on_outputs(index), requests_.floors[index]);
    if (model_.facts[index].is_concatenation()) return wanted;
    const TensorId input = choice.mode == Mode::table ? choice.root : node.inputs[0];
    const std::optional<QuantParams> encoding = QuantParams::pinned(graph_[input]);
    const Precision given = encoding ? encoding->precision : assignment_.written[input];
    if (choice.mode == Mode::table) {
      // The producer does the work of a clamp that is its only reader.
      const bool is_absorbed = given != Precision::f32 && model_.links.only_reader(input) == index;
      return is_absorbed ? given : narrower(wider(wanted, choice.precision), given);
    }
    // Each part is rounded later, to a scale of its own. The application's values are better
    // converted whole, in one pass, which also lets it bind integers instead.
    const bool is_rounded_later =
        model_.selects_part(index) &&
        (model_.links.producer[input] != no_node || selects_narrow_part(index));
    return is_rounded_later ? given : narrower(wanted, given);
  }

  // Fixes the precision of a node that follows, and the width of each node's outputs. It is called
  // from the first node to the last, so the widths of the node's inputs are known.
  void settle(int index) {
    const Node& node = graph_.nodes[index];
    PrecisionAssignment::Choice& choice = assignment_.choices[index];
    if (choice.follows) {
      choice.precision = follower_precision(index);
      if (choice.mode != Mode::table) {
        choice.precision = kernel_precision(index, choice.precision);
        choice.mode = Mode::kernel;
      }
      if (choice.precision == Precision::f32) choice = {.follows = true};
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const TensorId id = node.outputs[i];
      if (id == no_tensor || graph_[id].dtype != DType::f32) continue;
      if (choice.mode == Mode::kernel && model_.facts[index].is_precise(id)) continue;
      const std::optional<QuantParams> encoding = QuantParams::pinned(graph_[id]);
      const bool is_read_wide = encoding ? encoding->precision == Precision::int16
                                         : tensors_[id].demand != Precision::int8;
      const bool is_read_narrow = !is_read_wide && (encoding || !assignment_.leaves_model[id]);
      Precision& written = assignment_.written[id] = choice.precision;
      if (choice.follows || assignment_.is_inside_table[id] || index == requests_.never_widened)
        continue;
      if (choice.mode == Mode::kernel && model_.facts[index].roles.outputs[i].widens &&
          !is_read_narrow) {
        written = Precision::int16;
      } else if (choice.mode == Mode::table && !is_lone_clamp(model_, assignment_, index) &&
                 !encoding) {
        // A table of bytes is the fastest, so the model's outputs alone do not widen one.
        written = is_read_wide ? Precision::int16 : is_read_narrow ? Precision::int8 : written;
      }
    }
  }

  const FloatModel& model_;
  const Graph& graph_;
  const Calibration& calibration_;
  const Requests& requests_;
  bool has_samples_;
  std::vector<State> tensors_;
  PrecisionAssignment assignment_;
};

}  // namespace

PrecisionAssignment assign_precisions(const FloatModel& model, const Calibration& calibration,
                                      const Requests& requests) {
  return PrecisionAssigner(model, calibration, requests).run();
}

bool is_lone_clamp(const FloatModel& model, const PrecisionAssignment& assignment, int node) {
  const Traits& traits = model.facts[node].traits;
  const Node& clamp = model.graph.nodes[node];
  return assignment.choices[node].mode == Mode::table && traits.has(LAMINA_TRAIT_CLAMP) &&
         traits.low <= traits.high && clamp.inputs[traits.input] == assignment.choices[node].root &&
         !assignment.is_inside_table[clamp.outputs[0]];
}

}  // namespace lamina::core::quantizer
