// Graph passes and rewrites for test_graph_passes.py, most of them broken on purpose. Only the one
// that the environment variable ACTIVE names does anything.
#include <cstdlib>
#include <random>
#include <string_view>
#include <vector>

#include "lamina/plugin.hpp"

namespace {

using namespace lamina;

bool is_active(std::string_view name) {
  const char* active = std::getenv("ACTIVE");
  return active != nullptr && name == active;
}

// Calls Edit::edit() for each node of one type.
template <class Edit, GraphStage when = GraphStage::before_quantization>
struct OnEach {
  static constexpr GraphStage stage = when;
  static constexpr const char* type = "Conv";
  static constexpr const char* examples[] = {"Tanh(Conv(f32[1,4,6,6], const f32[4,4,1,1]))"};

  static void apply(GraphEditor& graph) {
    for (const Node node : graph.nodes()) {
      if (is_active(Edit::name) && node.is(Edit::type)) Edit::edit(node, graph);
    }
  }
};
template <class Edit>
using OnEachQuantized = OnEach<Edit, GraphStage::after_quantization>;

std::vector<Tensor> inputs_of(const Node& node) {
  std::vector<Tensor> inputs;
  for (int i = 0; i < node.input_count(); ++i) inputs.push_back(node.optional_input(i));
  return inputs;
}

Tensor times(float factor, const Tensor& x, Editor& graph) {
  return graph.add({"", "Mul", 14, {x, graph.constant({}, std::vector{factor})}});
}

struct Cycle : OnEach<Cycle> {
  static constexpr const char* name = "cycle";
  static void edit(const Node& conv, GraphEditor& graph) {
    graph.replace(conv.input(0), graph.consumers(conv.output()).at(0).output());
  }
};
struct WrongShape : OnEach<WrongShape> {
  static constexpr const char* name = "wrong-shape";
  static void edit(const Node& conv, GraphEditor& graph) {
    graph.replace(conv.output(), conv.input(1));
  }
};
struct UnknownOperator : OnEach<UnknownOperator> {
  static constexpr const char* name = "unknown-operator";
  static void edit(const Node& conv, GraphEditor& graph) {
    graph.add({"nowhere", "Nothing", 1, {conv.output()}});
  }
};
struct ForeignTensor : OnEach<ForeignTensor> {
  static constexpr const char* name = "foreign-tensor";
  static void edit(const Node& conv, GraphEditor& graph) {
    const lamina_tensor copy = *conv.output().abi();
    graph.replace(conv.output(), &copy);
  }
};
struct Throws : OnEach<Throws> {
  static constexpr const char* name = "throws";
  static void edit(const Node&, GraphEditor&) { throw std::runtime_error("no licence"); }
};
struct ReshapesReader : OnEach<ReshapesReader> {
  static constexpr const char *name = "reshapes-reader", *type = "Reshape";
  static constexpr const char* examples[] = {"Reshape(f32[4,36], i64[2] = {2,72})"};
  static void edit(const Node& reshape, GraphEditor& graph) {
    graph.replace(reshape.input(1), graph.constant({72, 2}));
  }
};
// The new node is inserted after the convolution, and must keep reading it.
struct Doubles : OnEach<Doubles> {
  static constexpr const char* name = "doubles";
  static void edit(const Node& conv, GraphEditor& graph) {
    graph.replace(conv.output(), times(2, conv.output(), graph));
  }
};
struct TooCoarse : OnEach<TooCoarse> {
  static constexpr const char* name = "too-coarse";
  static constexpr float least_snr_db = 40;
  static void edit(const Node& conv, GraphEditor& graph) {
    graph.replace(conv.output(), times(1.1F, conv.output(), graph));
  }
};
struct Idle : OnEach<Idle> {
  static constexpr const char* name = "idle";
  static void edit(const Node&, GraphEditor&) {}
};
struct NoExamples {
  static constexpr const char* name = "no-examples";
  static constexpr GraphStage stage = GraphStage::before_quantization;
  static void apply(GraphEditor&) {}
};

StoredAs coarser(const Tensor& x) { return {x.dtype(), 4 * x.scale(), x.zero_point()}; }

struct WrongScale : OnEachQuantized<WrongScale> {
  static constexpr const char* name = "wrong-scale";
  static void edit(const Node& conv, GraphEditor& graph) {
    if (!conv.is_quantized()) return;
    graph.replace(conv.output(), graph.repeat(conv, inputs_of(conv), {coarser(conv.output())}));
  }
};
struct FloatWeights : OnEachQuantized<FloatWeights> {
  static constexpr const char* name = "float-weights";
  static void edit(const Node& conv, GraphEditor& graph) {
    const Tensor weights = graph.constant(conv.input(1).shape(), conv.input(1).floats());
    graph.replace(conv.output(), graph.repeat(conv, {conv.input(0), weights}));
  }
};
// This is a sound pass, which rounds a convolution's result to two bits fewer and says so.
struct Coarsens : OnEachQuantized<Coarsens> {
  static constexpr const char* name = "coarsens";
  static constexpr float least_snr_db = 20;
  static void edit(const Node& conv, GraphEditor& graph) {
    if (!conv.is_quantized()) return;
    const Tensor coarse = graph.repeat(conv, inputs_of(conv), {coarser(conv.output())});
    const NewNode back{"lamina", "Convert", 1, {coarse}, {}, 1, {}, {conv.output()}};
    graph.replace(conv.output(), graph.add(back));
  }
};
struct CoarsensSecretly : OnEachQuantized<CoarsensSecretly> {
  static constexpr const char* name = "coarsens-secretly";
  static void edit(const Node& conv, GraphEditor& graph) { Coarsens::edit(conv, graph); }
};

// Makes random edits that keep the result, also with tensors that it has already replaced.
struct Churns {
  static constexpr const char* name = "churns";
  static constexpr GraphStage stage = GraphStage::before_quantization;
  static constexpr const char* examples[] = {"Add(Tanh(f32[3,4]), Abs($1)), $1, $0"};

  static void apply(GraphEditor& graph) {
    if (!is_active(name)) return;
    std::vector<Node> nodes;
    for (const Node node : graph.nodes()) nodes.push_back(node);
    std::minstd_rand random(nodes.size());
    for (size_t step = 0; step < 4 * nodes.size(); ++step) {
      const Node node = nodes[random() % nodes.size()];
      const Tensor y = random() % 8 == 0 ? graph.inputs()[0] : node.output();
      if (y == node.output() && random() % 2 == 0) {
        graph.replace(y, graph.repeat(node, inputs_of(node)));
      } else if (y.dtype() == DType::f32) {
        graph.replace(y, times(0.5F, times(2, y, graph), graph));
      }
    }
  }
};

// Drops every node of the domain "debug", whatever its type.
struct DropsProbes {
  static constexpr Id anchor{"debug", "*"};
  static constexpr const char* name = "drops-probes";
  static constexpr const char* examples[] = {
      "debug::Print(input f32[2] = {1,2}) -> f32[2] = {1,2}"};
  static bool apply(const Node& node, Editor& graph) {
    return is_active(name) && graph.replace(0, node.input(0));
  }
};
struct DropsAnyAbs {
  static constexpr Id anchor{"*", "*"};
  static constexpr const char* name = "drops-any-abs";
  static constexpr const char* examples[] = {"Abs(f32[9])"};
  static bool apply(const Node& node, Editor& graph) {
    return is_active(name) && node.is("Abs") && graph.replace(0, node.input(0));
  }
};

}  // namespace

LAMINA_PLUGIN("test", "1", Cycle, WrongShape, UnknownOperator, ForeignTensor, Throws,
              ReshapesReader, Doubles, TooCoarse, Idle, NoExamples, WrongScale, FloatWeights,
              Coarsens, CoarsensSecretly, Churns, DropsProbes, DropsAnyAbs)
