#include "core/quantize/lowering.hpp"

#include "core/quantize/form_store.hpp"
#include "core/quantize/ranges.hpp"
#include "core/quantize/tables.hpp"
#include "core/rewrite/absorb.hpp"

namespace lamina::core::quantizer {
namespace {

using Mode = Plan::Mode;

class Lowering {
 public:
  Lowering(const Model& model, const Plan& plan, const Scales& scales,
           const Calibration& calibration, const Requests& requests, const Job& job)
      : model_(model),
        source_(model.graph),
        plan_(plan),
        scales_(scales),
        calibration_(calibration),
        requests_(requests),
        job_(job),
        store_(model.graph, job.registry) {}

  Lowered run() {
    for (const Input& input : source_.inputs) round_to_pin(input.tensor);
    for (int index = 0; index < std::ssize(source_.nodes); ++index) {
      const Mode mode = plan_.steps[index].mode;
      try {
        switch (mode) {
          case Mode::as_is: lower_as_is(index); break;
          case Mode::kernel: lower_kernel(index); break;
          case Mode::table: lower_table(index); break;
          case Mode::conversion: lower_conversion(index); break;
        }
      } catch (const Error& error) {
        if (mode != Mode::kernel && mode != Mode::table) throw;
        result_.declined.emplace_back(index, error.what());
        continue;
      }
      for_each_variable(source_, source_.nodes[index].outputs, [&](TensorId id) {
        if (!plan_.is_inside_table[id]) round_to_pin(id);
      });
    }
    for (Output& output : store_.graph.outputs) output.tensor = store_.in_form(output.tensor, {});
    result_.graph = std::move(store_.graph);
    return std::move(result_);
  }

 private:
  // The model rounds here, so even a reader in f32 must see rounded values.
  void round_to_pin(TensorId id) {
    if (const std::optional<Form> pin = Form::pinned(source_[id])) {
      store_.alias(id, store_.in_form(id, *pin));
    }
  }

  Form written_form(TensorId id) const { return scales_.of(id, plan_.written[id]); }

  void lower_as_is(int index) {
    Node node = source_.nodes[index];
    for (TensorId& id : node.inputs) id = store_.in_form(id, {});
    store_.append(std::move(node));
  }

  void lower_conversion(int index) {
    Node node = source_.nodes[index];
    const TensorId from = store_.primary(node.inputs[0]), to = node.outputs[0];
    node.inputs[0] = from;
    store_.define(to, written_form(to));
    node.precision =
        std::max(Form::of(store_.graph[from]).precision, Form::of(store_.graph[to]).precision);
    store_.append(std::move(node));
  }

  void lower_kernel(int index) {
    Node node = source_.nodes[index];
    const Facts& facts = model_.facts[index];
    node.precision = plan_.steps[index].precision;
    const auto form_of = [&](TensorId id) {
      return scales_.of(facts.shares_scale ? leading_operand(source_.nodes[index], facts) : id,
                        node.precision);
    };
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const TensorId id = node.outputs[i];
      if (id == no_tensor) continue;
      store_.define(
          id, facts.roles.outputs[i].rule == LAMINA_SCALE_SAME ? form_of(id) : written_form(id));
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_activation = facts.roles.inputs[i].role == LAMINA_ROLE_ACTIVATION;
      node.inputs[i] =
          store_.in_form(node.inputs[i], is_activation ? form_of(node.inputs[i]) : Form{});
    }
    for (int inner = 0; inner < facts.roles.summary.inner_count; ++inner) {
      node.inner.push_back(inner_form(index, inner, node.precision).quantization());
    }
    const std::optional<WeightSetting> setting = round_constants(node, index);
    std::vector<TensorId> plain_inputs = node.inputs;
    apply_layer_constants(store_.graph, node, model_, index, job_.registry);
    const int placed = store_.append(std::move(node));
    if (setting) result_.weighted.push_back({placed, index, *setting, std::move(plain_inputs)});
  }

  Form inner_form(int index, int inner, Precision precision) const {
    const auto found = calibration_.inner.find({index, inner});
    const Range seen = found == calibration_.inner.end() ? Range{} : found->second.seen();
    return Form::covering(precision == Precision::int16 ? with_headroom(seen) : seen, precision,
                          job_.options.symmetric_activations);
  }

  std::optional<WeightSetting> round_constants(Node& node, int index) {
    const Facts& facts = model_.facts[index];
    const auto constant_of = [&](lamina_role role) -> TensorId* {
      const int input = facts.roles.find(role);
      const bool is_there =
          input >= 0 && input < std::ssize(node.inputs) && node.inputs[input] != no_tensor;
      return is_there ? &node.inputs[input] : nullptr;
    };
    const auto round_biases = [&](TensorId& id, const auto& scale_of) {
      std::vector<double> steps = source_[id].values().to_vector<double>();
      for (int64_t c = 0; c < std::ssize(steps); ++c) steps[c] /= scale_of(c);
      const Array stored = store_biases(source_[id].shape, steps, node.precision);
      id = store_.add_form(id, {"", stored.dtype, stored.shape, {}, stored.data});
    };
    const float output_scale =
        node.outputs[0] == no_tensor ? 1 : Form::of(store_.graph[node.outputs[0]]).scale;
    if (TensorId* bias = constant_of(LAMINA_ROLE_OUTPUT_BIAS)) {
      round_biases(*bias, [&](int64_t) { return output_scale; });
    }
    TensorId *weights = constant_of(LAMINA_ROLE_WEIGHT), *bias = constant_of(LAMINA_ROLE_BIAS);
    if (weights == nullptr) return std::nullopt;
    WeightSetting setting{facts.roles.inputs[facts.roles.find(LAMINA_ROLE_WEIGHT)],
                          Form::of(store_.graph[node.inputs[facts.activations[0]]]), output_scale};
    if (setting.dtype() == DType::i8) setting.bundle_mask = requests_.bundle_masks[index];
    const Tensor rounded = quantize_weights(
        source_[*weights], bias ? source_[*bias].data.as<const float>() : std::span<const float>{},
        setting);
    *weights = store_.add_form(*weights, rounded);
    if (bias == nullptr) return setting;
    round_biases(*bias, [&](int64_t c) {
      return static_cast<double>(setting.input.scale) * rounded.quantization.scale(c);
    });
    return setting;
  }

  void lower_table(int index) {
    const Node& last = source_.nodes[index];
    const Plan::Step& step = plan_.steps[index];
    const TensorId result = last.outputs[0];
    if (plan_.is_inside_table[result]) return;
    // Any form of the root will do, since the table is made for it.
    const Form stored = Form::of(store_.graph[store_.primary(step.root)]);
    const Form from =
        stored.precision == step.precision ? stored : scales_.of(step.root, step.precision);
    const Form to = written_form(result);
    const TensorId input = store_.in_form(step.root, from);
    store_.define(result, to);
    if (is_lone_clamp(model_, plan_, index) && from == to && clamp_in_producer(index, input, to))
      return;

    const Array entries = tabulate(model_, plan_, index, from, to, job_.registry);
    Node lookup = job_.registry.service(LAMINA_SERVICE_LOOKUP);
    lookup.name = last.name;
    lookup.precision = step.precision;
    lookup.inputs = {input, store_.add_constant({last.name + ":table", entries.dtype, entries.shape,
                                                 to.quantization(), entries.data})};
    lookup.outputs = {result};
    for (const int part : table_nodes(model_, plan_, index)) {
      const Node& node = source_.nodes[part];
      if (part != index) lookup.fused.push_back(node.name);
      lookup.fused.insert(lookup.fused.end(), node.fused.begin(), node.fused.end());
    }
    store_.append(std::move(lookup));
  }

  // Saturation does the work of a clamp that the grid ends at. An epilogue does that of any other,
  // and unlike a table of 16 bits it does so exactly.
  bool clamp_in_producer(int index, TensorId input, const Form& form) {
    const Node& clamp = source_.nodes[index];
    const Traits& traits = model_.facts[index].traits;
    const TensorId root = plan_.steps[index].root;
    const bool saturates = form.quantize(traits.low) == form.grid().low &&
                           form.quantize(traits.high) == form.grid().high;
    Node* host = store_.producer(input);
    const bool is_alone = host != nullptr && host->outputs[0] == input && input == root &&
                          model_.links.only_reader(root) == index && !source_[root].bound;
    if (!is_alone) {
      if (saturates) store_.alias(clamp.outputs[0], input);
      return saturates;
    }
    if (!saturates) {
      const uint32_t accepted = job_.registry.create(store_.graph, *host).traits().epilogues;
      if (host->epilogue || (accepted & LAMINA_EPILOGUE_CLAMP) == 0) return false;
      host->epilogue = Epilogue{form.quantization(), traits.low, traits.high};
    }
    absorb(*host, clamp);
    store_.redirect(input, clamp.outputs[0]);
    return true;
  }

  const Model& model_;
  const Graph& source_;
  const Plan& plan_;
  const Scales& scales_;
  const Calibration& calibration_;
  const Requests& requests_;
  const Job& job_;
  FormStore store_;
  Lowered result_;
};

}  // namespace

Lowered lower(const Model& model, const Plan& plan, const Scales& scales,
              const Calibration& calibration, const Requests& requests, const Job& job) {
  return Lowering(model, plan, scales, calibration, requests, job).run();
}

void apply_layer_constants(Graph& graph, Node& node, const Model& model, int origin,
                           const Registry& registry) {
  const Layer layer = registry.create(model.graph, model.graph.nodes[origin]);
  for (auto& [input, constant] : layer.constants(graph, node)) {
    if (input >= std::ssize(node.inputs)) node.inputs.resize(input + 1, no_tensor);
    constant.name = text(node.name, ":input", input);
    node.inputs[input] = graph.add(std::move(constant));
  }
}

}  // namespace lamina::core::quantizer
