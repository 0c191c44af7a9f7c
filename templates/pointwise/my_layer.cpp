#include "lamina/plugin.hpp"

// Lamina tiles and threads this. In int8 it becomes a table inside the layer before it.
struct MyLayer : lamina::Pointwise {
  static constexpr lamina::Id id{"com.example", "MyLayer"};  // Decide: as the model names it.
  static constexpr const char* examples[] = {"f32[2,3,5,7] in -4..4; threshold=0.5"};

  explicit MyLayer(const lamina::Node& node) : threshold(node.attribute("threshold", 0.0F)) {}
  // Decide: the function. This one zeroes all that is not above the threshold.
  float operator()(float x) const { return x > threshold ? x : 0.0F; }
  float threshold;
};

LAMINA_PLUGIN("my_layer", "1.0", MyLayer)
