#include "lamina/plugin.hpp"

// The operator is the squared difference of two tensors. It needs no kernel of its own: the layers
// that it is lowered to are quantized, tiled and fused already.
struct LowerMyLayer {
  static constexpr lamina::Id anchor{"com.example", "MyLayer"};  // Decide: as the model names it.
  static constexpr const char* name = "lower_my_layer";
  static constexpr const char* examples[] = {"f32[2,3,4], f32[3,1]"};

  // Decide: the layers that do its work, each by domain, type and opset.
  static bool apply(const lamina::Node& node, lamina::Editor& graph) {
    const lamina::Tensor difference = graph.add({"", "Sub", 14, {node.input(0), node.input(1)}});
    return graph.replace(0, graph.add({"", "Mul", 14, {difference, difference}}));
  }
};

// Recognises the same thing where an exporter wrote it out, as Pow(Sub(a, b), 2). Delete this if
// your operator is never written out.
struct RecogniseMyLayer {
  static constexpr lamina::Id anchor{"", "Pow"};  // Decide: the pattern's last node.
  static constexpr const char* name = "recognise_my_layer";
  // The check runs the pattern as it is and as it is rewritten, and compares the two.
  static constexpr const char* examples[] = {"Sub(f32[2,3,4], f32[3,1]), f32[] = {2}"};

  // Decide: the pattern. Every Pow of every model comes here, so return false unless all fits.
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
