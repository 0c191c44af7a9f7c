#include "lamina/kernels/filter_checks.hpp"
#include "lamina/plugin.hpp"
#include "recurrent/cells.hpp"

namespace lamina::recurrent {
namespace {

// A bidirectional node is split into two. This attribute tells each half which direction's
// activations are its own.
constexpr const char* half_attribute = "lamina_direction_index";

// With this attribute, each run begins where the last one ended, as TFLite's fused LSTM does.
constexpr const char* state_attribute = "lamina_keeps_state";

bool is_batch_first(const Node& node) {
  const auto layout = node.attribute("layout", int64_t{0});
  require(layout == 0 || layout == 1, "layout is ", layout, ", not 0 or 1");
  return layout == 1;
}

// A cell, run over a sequence in one direction. The iteration space is the batch and then the
// steps, which are sequential and carry the state in the accumulators.
template <class Cell>
class Recurrent {
 public:
  static constexpr Id id = Cell::id;
  static constexpr auto& examples = Cell::examples;

  explicit Recurrent(const Node& node)
      : node_(node),
        cell_(node),
        activations_(activations_of(
            node, {std::begin(Cell::default_activations), std::end(Cell::default_activations)},
            node.attribute(half_attribute, 0))),
        clip_(node.attribute("clip", infinity)),
        batch_axis_(is_batch_first(node) ? 0 : 1) {
    const std::string direction = node.attribute("direction", "forward");
    is_reverse_ = direction == "reverse";
    require(direction != "bidirectional",
            "a bidirectional node runs as two, so its weights, biases and states must each hold "
            "two directions");
    require(is_reverse_ || direction == "forward", "direction is \"", direction,
            "\", not forward, reverse or bidirectional");
    require(clip_ > 0, "clip is ", clip_, ", but must be positive");
    const Tensor x = node.input(sequence), r = node.input(state_weights);
    require(x.rank() == 3 && r.rank() == 3 && r.count() > 0 && x.dim(2) > 0, "the input ",
            x.shape(), " and the recurrence weights ", r.shape(),
            " must have 3 axes, and at least one feature");
    batch_ = x.dim(batch_axis_);
    steps_ = x.dim(1 - batch_axis_);
    features_ = x.dim(2);
    size_ = r.dim(2);
    const int64_t stated = node.attribute("hidden_size", size_);
    require(stated == size_, "hidden_size is ", stated, ", but the recurrence weights are ",
            r.shape());
    const int onnx_inputs = (Cell::states == 2 ? peepholes : first_hidden) + 1;
    for (int input = onnx_inputs; input < node.input_count(); ++input) {
      const bool is_added = input == input_correction || input == state_correction;
      require(!node.has_input(input) || (is_added && node.is_quantized()), "it has ",
              node.input_count(), " inputs, which is too many");
    }
    check(sequence, "X", x.shape(), activation_dtype(node));
    require(node.has_input(input_weights), "input W is missing");
    check_weights(input_weights, "W", features_);
    check_weights(state_weights, "R", size_);
    check(biases, "B", {1, 2 * Cell::gates * size_});
    check(lengths, "sequence_lens", {batch_}, DType::i32);
    check(first_hidden, "initial_h", state_shape());
    check(first_cell, "initial_c", state_shape());
    check(peepholes, "P", {1, 3 * size_});
    if (node.is_quantized()) check_scales();
    for (const GateGroup group : Cell::groups) {
      from_input_.emplace_back(node, input_weights, group.first * size_, group.count * size_);
      from_state_.emplace_back(node, state_weights, group.first * size_, group.count * size_);
    }
  }

  void shape(Shapes& outputs) const {
    outputs.set(0, DType::f32,
                batch_axis_ == 0 ? Dims{batch_, steps_, 1, size_} : Dims{steps_, 1, batch_, size_});
    for (int state = 0; state < Cell::states; ++state) {
      if (node_.attribute(state_attribute, false)) {
        outputs.set_state(1 + state, first_hidden + state, DType::f32, state_shape(), true);
      } else {
        outputs.set_precise(1 + state, state_shape());
      }
    }
  }

  void quantization(Roles& roles) const {
    roles.activation(sequence, 2).inner_tensors(1).calibrated(0, true);
    for (const Input weights : {input_weights, state_weights}) {
      roles.weight(weights, {.channel_axis = 1,
                             .input_channel_axis = 2,
                             .wide_bits = fast_wide_bits,
                             .multiplies = weights == input_weights ? Multiplicand::input(sequence)
                                                                    : Multiplicand::inner(0)});
      roles.bias(correction_of(weights), weights);
    }
    for (int state = 0; state < Cell::states; ++state) roles.precise(first_hidden + state);
  }

  void dataflow(Dataflow& flow) const {
    const AxisMap batch = same(0), time = is_reverse_ ? callback(1) : same(1);
    AxisMaps x{time, time, whole()}, per_state{whole(), whole(), whole()};
    x[batch_axis_] = per_state[batch_axis_] = batch;
    Pass& pass =
        flow.pass({batch_, steps_}).sequential(1).reads(sequence, x).reads(lengths, {batch});
    pass.accumulate<float>(Merge::never, Cell::states * size_);
    for (const Input input :
         {input_weights, state_weights, biases, peepholes, input_correction, state_correction})
      pass.fetches(input);
    pass.writes(0, batch_axis_ == 0 ? AxisMaps{batch, time, whole(), whole()}
                                    : AxisMaps{time, whole(), batch, whole()});
    for (int state = 0; state < Cell::states; ++state)
      pass.reads(first_hidden + state, per_state).writes(1 + state, per_state);
  }

  Range range(const RangeQuery& query) const {
    return {steps_ - query.tile.end, steps_ - query.tile.begin};
  }

  void prepare(Host& host) {
    for (Product& product : from_input_) product.prepare(host);
    for (Product& product : from_state_) product.prepare(host);
    host.takes_slices();
  }

  // The buffers are those of `enum Buffer`.
  void scratch(Scratch& scratch) const {
    const int64_t real_count =
        features_ + (Cell::gates + Cell::states) * size_ + LAMINA_OVERREAD_BYTES / 4;
    if (!node_.is_quantized()) {
      scratch.add<float>(std::max(features_, size_));
      scratch.add<float>(real_count);
      return;
    }
    int64_t fetched_bytes = size_ * int64_t{sizeof(float)}, fetched_rows = 0, library_bytes = 0;
    for (const std::vector<Product>* products : {&from_input_, &from_state_}) {
      for (const Product& product : *products) {
        fetched_bytes = std::max(fetched_bytes, product.fetched_bytes());
        fetched_rows = std::max(fetched_rows, product.rows_per_fetch());
        library_bytes = std::max(library_bytes, product.library_bytes());
      }
    }
    const int64_t sum_bytes = size_of(sum_dtype(node_.precision()));
    scratch.add<std::byte>(fetched_bytes);
    scratch.add<float>(real_count);
    scratch.add<int16_t>(size_ + LAMINA_OVERREAD_BYTES / 2);
    scratch.add<std::byte>(Cell::groups[0].count * size_ * sum_bytes);
    scratch.add<std::byte>(fetched_rows * sum_bytes);
    scratch.add<std::byte>(library_bytes);
  }

  void traits(Traits& traits) const {
    for (const Input input : {input_weights, state_weights})
      traits.input_layout(input, Strides::preferred, {0, 1, 2});
  }

  Cost cost(int /*pass*/, const Dims& extents) const {
    constexpr int64_t per_activation = 8;
    const int64_t steps = extents.product(), columns = Cell::gates * size_;
    return {steps * columns * per_activation, steps, 1, features_ + size_, columns};
  }

  void run(const Tile& tile) const {
    for (int64_t item = 0; item < tile.extent(0); ++item) run_item(tile, item);
  }
  void run_int8(const Tile& tile) const { run(tile); }
  void run_int16(const Tile& tile) const { run(tile); }

 private:
  Dims state_shape() const {
    return batch_axis_ == 0 ? Dims{batch_, 1, size_} : Dims{1, batch_, size_};
  }

  void check(Input input, const char* name, const Dims& shape, DType dtype = DType::f32) const {
    const Tensor tensor = node_.optional_input(input);
    if (!tensor) return;
    require(tensor.shape() == shape && tensor.dtype() == dtype, "input ", name, " must be ", dtype,
            shape, ", not ", tensor.dtype(), tensor.shape());
  }

  void check_weights(Input weights, const char* name, int64_t depth) const {
    check_type(node_, weights, name, DType::i8, DType::i16);
    check(weights, name, {1, Cell::gates * size_, depth}, node_.input(weights).dtype());
    check(correction_of(weights), "for a correction", {Cell::gates * size_},
          sum_dtype(node_.precision()));
    const lamina_quantization& scales = node_.input(weights).abi()->quantization;
    require(!node_.is_quantized() || scales.count == 1 ||
                (scales.count == Cell::gates * size_ && scales.axis == 1),
            "input ", name, " must have one scale, or one for each row");
  }

  void check_scales() const {
    check_activation(node_, sequence, "X");
    const lamina_quantization& state = node_.inner(0);
    require(state.count == 1 &&
                holds(activation_dtype(node_), state.zero_points ? state.zero_points[0] : 0),
            "the state must have one scale, and a zero point of its type");
    if (!node_.has_output(0)) return;
    const Tensor y = node_.output();
    require((y.dtype() == DType::u8 || y.dtype() == DType::i16) && y.abi()->quantization.count == 1,
            "Y must be uint8 or int16, with one scale");
  }

  // These two copy along the last axis of a view that has one index on the others.
  template <class T>
  static void store(const T* values, const View<T>& to) {
    const int64_t count = to.extent(to.rank() - 1), stride = to.stride(to.rank() - 1);
    if (stride == 1) return static_cast<void>(std::copy_n(values, count, to.data()));
    for (int64_t i = 0; i < count; ++i) to.data()[i * stride] = values[i];
  }
  template <class T>
  static void load(const View<const T>& from, T* values) {
    if (from.stride(2) == 1)
      return static_cast<void>(std::copy_n(from.data(), from.extent(2), values));
    for (int64_t i = 0; i < from.extent(2); ++i) values[i] = from(0, 0, i);
  }

  void write_step(const TimeStep& step, const float* hidden, int64_t item, int64_t t) const {
    const Tensor y = node_.output();
    const void* values = hidden;
    if (node_.is_quantized()) {
      values = step.tile.scratch<void>(rounded);
      step.loops.quantize(hidden, size_, y.abi()->quantization, y.dtype(),
                          step.tile.scratch<void>(rounded));
    }
    visit_activation(y.dtype(), [&]<class T>(T) {
      store(static_cast<const T*>(values),
            step.tile.output<T>().slice(2 * batch_axis_, item).slice(1 - batch_axis_, t));
    });
  }

  void run_item(const Tile& tile, int64_t item) const {
    const int64_t length = tile.has_input(lengths) ? tile.input<int32_t>(lengths)(item) : steps_;
    require(length >= 0 && length <= steps_, "sequence_lens holds ", length, ", but there are ",
            steps_, " steps");
    float *x = tile.scratch<float>(reals), *work = x + features_,
          *state = work + Cell::gates * size_;
    float* carried = tile.accumulators<float>();
    const int64_t state_size = Cell::states * size_;
    if (!tile.first()) std::copy_n(carried + item * state_size, state_size, state);
    for (int s = 0; tile.first() && s < Cell::states; ++s) {
      std::fill_n(state + s * size_, size_, 0.0F);
      if (tile.has_input(first_hidden + s))
        load(tile.input(first_hidden + s).slice(batch_axis_, item), state + s * size_);
    }

    const TimeStep step{tile,
                        node_,
                        vector_loops_for(tile),
                        Cell::groups,
                        from_input_.data(),
                        from_state_.data(),
                        activations_.data(),
                        clip_,
                        Cell::gates,
                        size_,
                        x,
                        state,
                        work};
    const int time_axis = 1 - batch_axis_;
    for (int64_t i = 0; i < tile.extent(1); ++i) {
      const int64_t t = is_reverse_ ? tile.extent(1) - 1 - i : i;
      const bool is_inside = tile.input<std::byte>(sequence).origin(time_axis) + t < length;
      std::fill_n(work, Cell::gates * size_, 0.0F);
      if (is_inside) {
        visit_activation(activation_dtype(node_), [&]<class T>(T) {
          load(tile.input<T>(sequence).slice(batch_axis_, item).slice(time_axis, t),
               tile.scratch<T>(reals));
        });
        cell_.advance(step);
      }
      // Past the end of a sequence, the output is zero, as `work` then is.
      if (tile.has_output(0)) write_step(step, is_inside ? state : work, item, t);
    }

    if (!tile.last()) std::copy_n(state, state_size, carried + item * state_size);
    // As in ONNX Runtime, an empty sequence ends in zeros.
    if (length == 0) std::fill_n(state, state_size, 0.0F);
    for (int s = 0; s < Cell::states; ++s) {
      if (tile.has_output(1 + s))
        store(state + s * size_, tile.output(1 + s).slice(batch_axis_, item));
    }
  }

  Node node_;
  Cell cell_;
  std::vector<Activation> activations_;
  std::vector<Product> from_input_, from_state_;  // One of each for each group of gates.
  float clip_;
  int batch_axis_;
  bool is_reverse_ = false;
  int64_t batch_ = 0, steps_ = 0, features_ = 0, size_ = 0;
};

// Splits a bidirectional node into two nodes. The directions walk through time in opposite orders,
// which one iteration space cannot express.
template <class Cell>
struct SplitDirections {
  static constexpr Id anchor = Cell::id;
  static constexpr const char* name = "split directions";
  static constexpr auto& examples = Cell::two_way_examples;

  static bool apply(const Node& node, Editor& graph) {
    if (node.attribute("direction", "forward") != "bidirectional") return false;
    const int state_axis = is_batch_first(node) ? 1 : 0;
    std::vector<Tensor> inputs[2], outputs[2];
    for (int input = 0; input < node.input_count(); ++input) {
      const Tensor tensor = node.optional_input(input);
      std::vector<Tensor> halves{tensor, tensor};
      if (tensor && input != sequence && input != lengths) {
        const int axis = input == first_hidden || input == first_cell ? state_axis : 0;
        halves = graph.add_with_outputs({"", "Split", 13, {tensor}, {{"axis", axis}}, 2});
      }
      for (const int half : {0, 1}) inputs[half].push_back(halves[half]);
    }
    for (const int half : {0, 1}) {
      const std::vector<Attribute> own{{"direction", half == 0 ? "forward" : "reverse"},
                                       {half_attribute, half}};
      outputs[half] = graph.add_with_outputs(
          {"", Cell::id.type, node.opset(), inputs[half], own, node.output_count(), node});
    }
    for (int output = 0; output < node.output_count(); ++output) {
      if (!node.has_output(output)) continue;
      const int axis = output == 0 ? state_axis + 1 : state_axis;
      graph.replace(
          output,
          graph.add(
              {"", "Concat", 13, {outputs[0][output], outputs[1][output]}, {{"axis", axis}}}));
    }
    return true;
  }
};

}  // namespace

LAMINA_REGISTER(Recurrent<Lstm>, Recurrent<Gru>, Recurrent<Rnn>, SplitDirections<Lstm>,
                SplitDirections<Gru>, SplitDirections<Rnn>)

}  // namespace lamina::recurrent
