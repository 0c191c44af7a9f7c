#include "core/quantizer/lowering/lowering.hpp"

#include "core/compiler/passes/absorb.hpp"
#include "core/quantizer/calibration/ranges.hpp"
#include "core/quantizer/lowering/graph_builder.hpp"
#include "core/quantizer/lowering/scales.hpp"
#include "core/quantizer/lowering/tables.hpp"

namespace lamina::core::quantizer {
namespace {

using Mode = PrecisionAssignment::Mode;

class Lowering {
 public:
  Lowering(Recipe& recipe, const QuantizeContext& context)
      : recipe_(recipe),
        model_(*recipe.model),
        source_(model_.graph),
        assignment_(assign_precisions(model_, *recipe.calibration, recipe.requests)),
        scales_(recipe, assignment_, context),
        context_(context),
        builder_(source_, context.registry, *recipe.cache) {}

  // Empty if the recipe had to be changed, because some nodes cannot be quantized as it asked.
  std::optional<Lowered> run() {
    for (const Input& input : source_.inputs) round_to_encoding(input.tensor);
    for (int index = 0; index < std::ssize(source_.nodes); ++index) {
      const Mode mode = assignment_.choices[index].mode;
      try {
        switch (mode) {
          case Mode::as_is: lower_as_is(index); break;
          case Mode::kernel: lower_kernel(index); break;
          case Mode::table: lower_table(index); break;
          case Mode::conversion: lower_conversion(index); break;
        }
      } catch (const Error& error) {
        if (mode != Mode::kernel && mode != Mode::table) throw;
        context_.warn("layer {} stays f32: {}", in_quotes(source_.nodes[index].name), error.what());
        recipe_.requests.precisions[index] = Precision::f32;
        is_outdated_ = true;
        continue;
      }
      for_each_variable(source_, source_.nodes[index].outputs, [&](TensorId id) {
        if (!assignment_.is_inside_table[id]) round_to_encoding(id);
      });
    }
    if (is_outdated_) return std::nullopt;
    for (Output& output : builder_.graph.outputs)
      output.tensor = builder_.stored_as(output.tensor, {});
    for (TensorId id = 0; id < std::ssize(source_.tensors); ++id)
      result_.stored.push_back(builder_.primary(id));
    result_.unchanged.resize(builder_.graph.nodes.size(), no_node);
    result_.graph = std::move(builder_.graph);
    return std::move(result_);
  }

 private:
  // The model rounds a pinned tensor, so even a reader in f32 must see the rounded values.
  void round_to_encoding(TensorId id) {
    if (const std::optional<QuantParams> encoding = QuantParams::pinned(source_[id])) {
      builder_.alias(id, builder_.stored_as(id, *encoding));
    }
  }

  QuantParams written_params(TensorId id) const { return scales_.of(id, assignment_.written[id]); }

  void lower_as_is(int index) {
    Node node = source_.nodes[index];
    for (TensorId& id : node.inputs) id = builder_.stored_as(id, {});
    result_.unchanged.resize(builder_.append(std::move(node)), no_node);
    result_.unchanged.push_back(index);
  }

  void lower_conversion(int index) {
    Node node = source_.nodes[index];
    const TensorId from = builder_.primary(node.inputs[0]), to = node.outputs[0];
    node.inputs[0] = from;
    builder_.define(to, written_params(to));
    node.precision = std::max(QuantParams::of(builder_.graph[from]).precision,
                              QuantParams::of(builder_.graph[to]).precision);
    builder_.append(std::move(node));
  }

  void lower_kernel(int index) {
    Node node = source_.nodes[index];
    const Facts& facts = model_.facts[index];
    node.precision = assignment_.choices[index].precision;
    const auto params_of = [&](TensorId id) {
      return scales_.of(facts.shares_scale ? leading_operand(source_.nodes[index], facts) : id,
                        node.precision);
    };
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const TensorId id = node.outputs[i];
      if (id == no_tensor) continue;
      builder_.define(id, facts.roles.outputs[i].rule == LAMINA_SCALE_SAME ? params_of(id)
                                                                           : written_params(id));
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_activation = facts.roles.inputs[i].role == LAMINA_ROLE_ACTIVATION;
      node.inputs[i] = builder_.stored_as(
          node.inputs[i], is_activation ? params_of(node.inputs[i]) : QuantParams{});
    }
    for (int inner = 0; inner < facts.roles.summary.inner_count; ++inner) {
      node.inner.push_back(inner_params(index, inner, node.precision).quantization());
    }
    round_constants(node, index);
    apply_layer_constants(node, index);
    result_.kernels[index] = builder_.append(std::move(node));
  }

  // Lets the layer of the f32 node set constants in its quantized node.
  void apply_layer_constants(Node& node, int index) {
    const Layer layer = context_.registry.create(source_, source_.nodes[index]);
    for (auto& [input, constant] : layer.constants(builder_.graph, node)) {
      if (input >= std::ssize(node.inputs)) node.inputs.resize(input + 1, no_tensor);
      constant.name = fmt::format("{}:input{}", node.name, input);
      node.inputs[input] = builder_.graph.add(std::move(constant));
    }
  }

  QuantParams inner_params(int index, int inner, Precision precision) const {
    const auto found = recipe_.calibration->inner.find({index, inner});
    const bool is_seen = found != recipe_.calibration->inner.end();
    check(!is_seen || found->second.is_finite(), "its inner tensor {} holds NaN or infinity",
          inner);
    for (const Roles::Weight& weight : model_.facts[index].roles.weights) {
      check(is_seen || !weight.multiplies_inner() || weight.role.partner != inner,
            "a weight multiplies its inner tensor {}, which its f32 kernel never showed", inner);
    }
    Range range = is_seen ? found->second.seen() : Range{};
    if (precision == Precision::int16) {
      range = with_headroom(range);
    } else if (is_seen && recipe_.range_rule != RangeRule::extremes) {
      range = with_room_for_tails(range, found->second);
    }
    return QuantParams::covering(range, precision, context_.options.symmetric_activations);
  }

  // Returns the recipe's version of the weight if it has one whose sums fit the accumulators.
  // Otherwise it rounds the model's weight to nearest.
  RoundedWeights rounded_for(int index, const Roles::Weight& weight,
                             const WeightSetting& setting) const {
    const Node& node = source_.nodes[index];
    const std::vector<float> own = biases_at(source_, node, weight.bias);
    if (const WeightsKey key(index, setting); recipe_.rounded && recipe_.rounded->contains(key)) {
      const RoundedWeights& rounded = recipe_.rounded->at(key);
      const bool is_replaced =
          !rounded.biases.empty() && model_.facts[index].corrected_bias(weight) == weight.bias;
      if (sums_fit(rounded.weights, is_replaced ? rounded.biases : own, setting)) return rounded;
    }
    return {quantize_weights(source_[node.inputs[weight.role.input]], own, setting)};
  }

  // Puts a bias into the node as integers. `biases` replace the model's own, unless they are empty.
  template <class ScaleOf>
  void round_biases(Node& node, int index, int input, std::vector<float> biases,
                    const ScaleOf& scale_of) {
    if (biases.empty()) biases = biases_at(source_, source_.nodes[index], input);
    if (input < 0 || biases.empty()) return;
    std::vector<double> steps(biases.begin(), biases.end());
    for (int64_t c = 0; c < std::ssize(steps); ++c) steps[c] /= scale_of(c);
    if (input >= std::ssize(node.inputs)) node.inputs.resize(input + 1, no_tensor);
    TensorId& id = node.inputs[input];
    const Array stored = store_biases(id == no_tensor ? Dims{std::ssize(steps)} : source_[id].shape,
                                      steps, node.precision);
    Tensor constant{node.name + ":bias", stored.dtype, stored.shape, {}, stored.data};
    id = id == no_tensor ? builder_.add_constant(std::move(constant))
                         : builder_.add_version(id, std::move(constant));
  }

  WeightSetting setting_of(const Node& node, int index, const Roles::Weight& weight,
                           float output_scale) const {
    const lamina_input_role& role = weight.role;
    WeightSetting setting{role,
                          weight.multiplies_inner()
                              ? inner_params(index, role.partner, node.precision)
                              : QuantParams::of(builder_.graph[node.inputs[role.partner]]),
                          output_scale};
    if (setting.dtype() == DType::i8) {
      setting.bundle_mask = bundle_mask_of(source_[source_.nodes[index].inputs[role.input]], role,
                                           recipe_.requests.bundlings[index]);
    }
    return setting;
  }

  void round_constants(Node& node, int index) {
    const Facts& facts = model_.facts[index];
    const float output_scale =
        node.outputs[0] == no_tensor ? 1 : QuantParams::of(builder_.graph[node.outputs[0]]).scale;
    std::map<int, std::vector<float>> corrected;  // Biases, by their inputs.
    for (const Roles::Weight& weight : facts.roles.weights) {
      const WeightSetting setting = setting_of(node, index, weight, output_scale);
      RoundedWeights& rounded =
          recipe_.cache->weights[{{index, setting}, setting.input, output_scale}];
      if (!rounded.weights.is_known()) rounded = rounded_for(index, weight, setting);
      TensorId& id = node.inputs[weight.role.input];
      id = builder_.add_version(id, rounded.weights);
      corrected[facts.corrected_bias(weight)] = rounded.biases;
      round_biases(node, index, weight.bias, corrected[weight.bias], [&](int64_t c) {
        return static_cast<double>(setting.input.scale) * rounded.weights.quantization.scale(c);
      });
      result_.weighted.emplace(index, setting);
    }
    for (const lamina_input_role& role : facts.roles.inputs) {
      if (role.role != LAMINA_ROLE_OUTPUT_BIAS) continue;
      round_biases(node, index, role.input, corrected[role.input],
                   [&](int64_t) { return output_scale; });
    }
  }

  void lower_table(int index) {
    const Node& last = source_.nodes[index];
    const PrecisionAssignment::Choice& choice = assignment_.choices[index];
    const TensorId result = last.outputs[0];
    if (assignment_.is_inside_table[result]) return;
    if (model_.is_smoothing(index) && model_.facts[index].takes_int8 &&
        model_.facts[index].takes_int16)
      return lower_smoothing(index);
    // The table is built for its input's parameters, so the root need not be converted if it
    // already has the right precision.
    const QuantParams stored = QuantParams::of(builder_.graph[builder_.primary(choice.root)]);
    const QuantParams from =
        stored.precision == choice.precision ? stored : scales_.of(choice.root, choice.precision);
    const QuantParams to = written_params(result);
    const TensorId input = builder_.stored_as(choice.root, from);
    builder_.define(result, to);
    if (is_lone_clamp(model_, assignment_, index) && from == to &&
        clamp_in_producer(index, input, to))
      return;

    const auto [table, is_new] = recipe_.cache->tables.try_emplace({index, choice.root, from, to});
    if (is_new) table->second = tabulate(model_, assignment_, index, from, to, context_);
    if (!table->second) return leave_in_f32(index);
    const Array& entries = *table->second;
    if (!entries.data) return skip_table(index, to);
    Node lookup = context_.registry.service(LAMINA_SERVICE_LOOKUP);
    // The lookup is named after the model's own layers, not those that equalization added.
    std::vector<int> parts = table_nodes(model_, assignment_, index);
    std::erase_if(parts, [&](int part) { return model_.facts[part].rescales_channels; });
    lookup.name = source_.nodes[parts.empty() ? index : parts.back()].name;
    lookup.precision = choice.precision;
    lookup.inputs = {input,
                     builder_.add_constant({lookup.name + ":table", entries.dtype, entries.shape,
                                            to.quantization(), entries.data})};
    lookup.outputs = {result};
    for (const int part : parts) {
      const Node& node = source_.nodes[part];
      if (part != parts.back()) lookup.fused.push_back(node.name);
      lookup.fused.insert(lookup.fused.end(), node.fused.begin(), node.fused.end());
    }
    builder_.append(std::move(lookup));
  }

  // The layer's own kernel is several times as fast as a table for each channel. Like a table, it
  // writes whichever width is read.
  void lower_smoothing(int index) {
    Node node = source_.nodes[index];
    const TensorId from = node.inputs[0], to = node.outputs[0];
    const Precision stored = QuantParams::of(builder_.graph[builder_.primary(from)]).precision;
    node.precision = stored == Precision::f32 ? assignment_.choices[index].precision : stored;
    node.inputs[0] = stored == Precision::f32
                         ? builder_.stored_as(from, scales_.of(from, node.precision))
                         : builder_.primary(from);
    builder_.define(to, written_params(to));
    builder_.append(std::move(node));
  }

  // A function that changes no value needs at most a conversion.
  void skip_table(int last, const QuantParams& to) {
    const TensorId stored = builder_.stored_as(assignment_.choices[last].root, to);
    builder_.alias(source_.nodes[last].outputs[0], stored);
    Node* writer = builder_.producer(stored);
    for (const int part : table_nodes(model_, assignment_, last)) {
      if (writer != nullptr) writer->fused.push_back(source_.nodes[part].name);
    }
  }

  // Keeps in f32 a function that is too steep for a table, whatever precision was asked of it.
  void leave_in_f32(int last) {
    for (const int part : table_nodes(model_, assignment_, last)) {
      recipe_.requests.precisions[part].reset();
      recipe_.requests.floors[part] = Precision::f32;
    }
    is_outdated_ = true;
  }

  // Tries to do without a table for a clamp, and returns whether that worked. If the grid ends at
  // the clamp's bounds, saturation does the clamping. Otherwise the producer's epilogue may do it,
  // which is exact where a table of 16 bits is not.
  bool clamp_in_producer(int index, TensorId input, const QuantParams& params) {
    const Node& clamp = source_.nodes[index];
    const Traits& traits = model_.facts[index].traits;
    const TensorId root = assignment_.choices[index].root;
    const bool saturates = params.quantize(traits.low) == params.grid().low &&
                           params.quantize(traits.high) == params.grid().high;
    Node* host = builder_.producer(input);
    const bool is_alone = host != nullptr && host->outputs[0] == input && input == root &&
                          model_.links.only_reader(root) == index && !source_[root].bound;
    if (!is_alone) {
      if (saturates) builder_.alias(clamp.outputs[0], input);
      return saturates;
    }
    if (!saturates) {
      const uint32_t accepted = context_.registry.create(builder_.graph, *host).traits().epilogues;
      if (host->epilogue || (accepted & LAMINA_EPILOGUE_CLAMP) == 0) return false;
      host->epilogue = Epilogue{params.quantization(), traits.low, traits.high};
    }
    absorb(*host, clamp);
    builder_.redirect(input, clamp.outputs[0]);
    return true;
  }

  Recipe& recipe_;
  const FloatModel& model_;
  const Graph& source_;
  const PrecisionAssignment assignment_;
  const Scales scales_;
  const QuantizeContext& context_;
  QuantizedGraphBuilder builder_;
  Lowered result_;
  bool is_outdated_ = false;
};

}  // namespace

Lowered lower(Recipe& recipe, const QuantizeContext& context) {
  // This fails at once if no plugin offers conversions, since even a layer left in f32 needs them.
  context.registry.service(LAMINA_SERVICE_CONVERT);
  while (true) {
    if (std::optional<Lowered> lowered = Lowering(recipe, context).run())
      return std::move(*lowered);
  }
}

}  // namespace lamina::core::quantizer
