#include "sound_layers.hpp"

namespace lamina::testing {

// Its f32 kernel calls libm, and raising its revision does not make it exact.
struct Revised : Twice {
  using Twice::Twice;
  static constexpr Id id{"test", "Revised"};
  static constexpr Kernel f32{.revision = 2};
  void run(const Tile& tile) const {
    for_each_element([](float& y, float x) { y = std::exp(x); }, tile.output(), tile.input());
  }
};

// Lowers an operator that has no layer, so only expected outputs can show that it is right.
struct Lowering {
  static constexpr Id anchor{"test", "Doubled"};
  static constexpr const char* name = "untried";
  static bool apply(const Node& node, Editor& graph) {
    return graph.replace(0, graph.add({"test", "Twice", 1, {node.input(0)}}));
  }
};
struct Uncompared : Lowering {
  static constexpr Id anchor{"test", "Uncompared"};
  static constexpr const char* name = "uncompared";
  static constexpr const char* examples[] = {"f32[1,2]", "f32[3,2]"};
};
struct Compared : Lowering {
  static constexpr Id anchor{"test", "Compared"};
  static constexpr const char* name = "compared";
  static constexpr const char* examples[] = {"input f32[1,2] = {1,3} -> f32[1,2] = {2,6}",
                                             "f32[3,2]"};
};

LAMINA_PLUGIN("sound", "1", Twice, Neighbours, Product<Slip::none>, Fetcher, DoubledSquare,
              Difference<>, Revised, JoinTwice<4>, Lowering, Uncompared, Compared)

}  // namespace lamina::testing
