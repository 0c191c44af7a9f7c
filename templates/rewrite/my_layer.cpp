// An operator that needs no kernel, because a rewrite lowers it to layers that exist. Those are
// already quantized, tiled and fused.
//
// Comments that begin with "Decide" mark what you need to change.
#include "lamina/plugin.hpp"

// Lowers the operator, which here is the squared difference of two tensors.
struct LowerMyLayer {
  // Decide: the operator's domain and type, as the model names them.
  static constexpr lamina::Id anchor{"com.example", "MyLayer"};
  static constexpr const char* name = "lower_my_layer";
  // Decide: a node, and after "->" its outputs. No layer runs the operator as it is written, so
  // `lamina plugin check` has nothing else to compare the rewrite with.
  static constexpr const char* examples[] = {
      "input f32[2,2] = {1,2,5,-1}, input f32[2] = {2,1} -> f32[2,2] = {1,1,9,4}"};

  // Decide: the layers that do the work. Each is given by its domain, type, opset and inputs.
  static bool apply(const lamina::Node& node, lamina::Editor& graph) {
    const lamina::Tensor difference = graph.add({"", "Sub", 14, {node.input(0), node.input(1)}});
    return graph.replace(0, graph.add({"", "Mul", 14, {difference, difference}}));
  }
};

// The opposite direction: recognises the operator where an exporter wrote it out as Pow(Sub(a, b),
// 2). Delete this if your operator is never written out.
struct RecogniseMyLayer {
  static constexpr lamina::Id anchor{"", "Pow"};  // Decide: the pattern's last node.
  static constexpr const char* name = "recognise_my_layer";
  // `lamina plugin check` runs this pattern before and after the rewrite, and compares the results.
  static constexpr const char* examples[] = {"Sub(f32[2,3,4], f32[3,1]), f32[] = {2}"};

  // Decide: the pattern. This is called for every Pow of every model, so return false unless
  // everything matches.
  static bool apply(const lamina::Node& power, lamina::Editor& graph) {
    const lamina::Tensor base = power.input(0), exponent = power.input(1);
    const lamina::Node difference = graph.producer(base);
    if (!difference.is("Sub") || graph.is_shared(base)) return false;
    if (!exponent.is_constant() || exponent.rank() != 0 || exponent.floats()[0] != 2) return false;
    return graph.replace(
        0, graph.add({"com.example", "MyLayer", 1, {difference.input(0), difference.input(1)}}));
  }
};

LAMINA_PLUGIN("my_layer", "1.0", LowerMyLayer, RecogniseMyLayer)
