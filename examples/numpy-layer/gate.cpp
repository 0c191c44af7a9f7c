// The layer of docs/plugins/numpy.md in C++, with an int8 kernel. gate.py is its reference.
#include "lamina/plugin.hpp"
using namespace lamina;

struct Gate {
  static constexpr Id id{"com.acme", "Gate"};
  static constexpr const char* examples[] = {"f32[2,6,5,7] in -1..3; gain=0.5", "f32[3,2]"};
  Dims dims;  // Of the output.
  float gain;

  explicit Gate(const Node& node)
      : dims(node.input(0).shape()), gain(node.attribute("gain", 1.0F)) {
    require(dims.size() >= 2 && dims[1] % 2 == 0, "axis 1 must be even, unlike that of ", dims);
    dims[1] /= 2;
  }

  void shape(Shapes& outputs) const { outputs.set(0, DType::f32, dims); }

  void run(const Tile& tile) const {
    const auto x = tile.input();
    const auto product = [&](float& out, float value, float gate) { out = gain * value * gate; };
    for_each_element(product, tile.output(), x.slice(1, 0, dims[1]), x.slice(1, dims[1], dims[1]));
  }

  void quantization(Roles& roles) const { roles.activation(0); }

  void run_int8(const Tile& tile) const {
    const auto x = tile.input<uint8_t>();
    const auto y = tile.output<uint8_t>();
    const Grid<uint8_t> grid(y);
    const int32_t zero = x.zero_point();
    const float multiplier = gain * x.scale() * x.scale() / y.scale();
    const auto product = [&](uint8_t& out, uint8_t value, uint8_t gate) {
      out = grid.requantize((value - zero) * (gate - zero), multiplier);
    };
    for_each_element(product, y, x.slice(1, 0, dims[1]), x.slice(1, dims[1], dims[1]));
  }
};

LAMINA_PLUGIN("gate", "1.0", Gate)
