// Add, Mul and the other arithmetic that networks have between their convolutions, in every
// precision.
#include <algorithm>
#include <cmath>

#include "elementwise/broadcasting.hpp"
#include "elementwise/micro_kernels.hpp"

namespace lamina::elementwise {
namespace {

enum class Kind { add, subtract, multiply, divide, max, min, mean, prelu };

class Arithmetic : public Broadcasting {
 public:
  [[gnu::noinline]] Arithmetic(const Node& node, Kind kind, int input_count)
      : Broadcasting(node, input_count), kind_(kind) {
    require_numbers();
    if (node.is_quantized() && dtype_ == DType::f32) dtype_ = node.input(1).dtype();
    if (node.is_quantized()) {
      require(node.input_count() == 2, "the quantized kernels take two inputs");
      for (const int input : {0, 1}) {
        input == float_input() ? require_dtype(node.input(input), DType::f32)
                               : activation_input(node, input);
      }
    } else {
      require_inputs_of(dtype_);
    }
    require(kind != Kind::mean || is_real() || dtype_ == DType::f64, "the input is ", dtype_,
            ", and not a float");
    require(kind != Kind::prelu || shape_.product() == node.input(0).count(),
            "the slope must broadcast to the input, ", node.input(0).shape());
  }

  [[gnu::noinline]] void quantization(Roles& roles) const {
    if (!is_real() || node_.input_count() != 2 ||
        (keeps_floats() && node_.input(0).is_constant())) {
      roles.stay_f32();
      return;
    }
    roles.calibrated(0, true);
    for (const int input : {0, 1}) {
      if (input != float_input()) roles.activation(input);
    }
  }

  [[gnu::noinline]] void traits(Traits& traits) const {
    Broadcasting::traits(traits);
    if (!is_real() || node_.input_count() != 2) return;
    traits.accepts_epilogues(LAMINA_EPILOGUE_CLAMP);
    if (kind_ == Kind::add && node_.input(0).shape() == node_.input(1).shape()) traits.sum();
    const int varying = node_.input(1).is_constant() ? 0 : 1;
    if (node_.is_quantized() || node_.epilogue() != nullptr ||
        !node_.input(1 - varying).is_constant() || node_.input(varying).shape() != shape_) {
      return;
    }
    describe_with_constant(traits, varying, node_.input(1 - varying));
  }

  // More than two inputs are folded into the output one by one.
  [[gnu::noinline]] void run(const Tile& tile) const {
    const lamina_view y = output_of(tile), first = broadcast_input(tile, 0);
    if (node_.is_quantized() && float_input() == 0)
      return combine(tile, kind_, y, broadcast_input(tile, 1), first);
    const int count = node_.input_count();
    if (count == 1) return combine(tile, Kind::max, y, first, first);
    const Kind kind = kind_ == Kind::mean && count > 2 ? Kind::add : kind_;
    for (int i = 1; i < count; ++i) {
      combine(tile, kind, y, i == 1 ? first : y, broadcast_input(tile, i));
    }
    if (kind != kind_) map_wide<double>([count](double sum) { return sum / count; }, y, y);
  }
  void run_int8(const Tile& tile) const { run(tile); }
  void run_int16(const Tile& tile) const { run(tile); }

 private:
  bool is_real() const { return dtype_ == activation_dtype(node_); }
  bool keeps_floats() const { return kind_ == Kind::divide || kind_ == Kind::prelu; }

  // Returns the input that stays f32 while the other is quantized, or -1 if there is none. A
  // divisor stays f32, because one that rounded to zero would ruin the result. So does a gate or
  // gain with one value for each channel, which is as sensitive, and too small to cost any time.
  int float_input() const {
    constexpr int64_t least_repeats = 8;
    if (keeps_floats()) return 1;
    for (int input = 0; input < 2 && kind_ == Kind::multiply; ++input) {
      const Tensor x = node_.input(input), other = node_.input(1 - input);
      const bool is_gate = x.count() * least_repeats <= shape_.product() &&
                           other.count() == shape_.product() && !other.is_constant();
      if (node_.is_quantized() ? x.dtype() == DType::f32 : is_gate) return input;
    }
    return -1;
  }

  void describe_with_constant(Traits& traits, int varying, const Tensor& constant) const {
    const std::span<const float> values = constant.values<float>();
    if (values.size() == 1 && kind_ == Kind::max) traits.clamp(values[0], infinity, varying);
    if (values.size() == 1 && kind_ == Kind::min) traits.clamp(-infinity, values[0], varying);
    if (kind_ > Kind::divide || (kind_ == Kind::divide && varying == 1) || values.empty()) return;
    int axis = 0;
    for (int own = 0; own < constant.rank(); ++own) {
      if (constant.dim(own) == 1) continue;
      if (constant.dim(own) != constant.count()) return;
      axis = own + shape_.size() - constant.rank();
    }
    std::vector<float> gains(values.size(), 1), offsets(values.size(), 0);
    for (size_t c = 0; c < values.size(); ++c) {
      if (kind_ == Kind::multiply) gains[c] = values[c];
      if (kind_ == Kind::divide) gains[c] = 1 / values[c];
      if (kind_ == Kind::add || kind_ == Kind::subtract) offsets[c] = values[c];
      if (kind_ == Kind::subtract) (varying == 0 ? offsets[c] : gains[c]) *= -1;
      if (!std::isfinite(gains[c]) || !std::isfinite(offsets[c])) return;
    }
    traits.affine(gains, offsets, axis, varying);
  }

  Formula formula_for(Kind kind) const {
    Formula formula{Operation::add, {}, {}, Limits::of(node_)};
    Term &a = formula.a, &b = formula.b;
    if (node_.is_quantized()) {
      const int first = float_input() == 0 ? 1 : 0;
      const Tensor p = node_.input(first), q = node_.input(1 - first);
      const float step = node_.output().scale(), other = kind == Kind::multiply ? step_of(q) : 1;
      a = {static_cast<float>(p.zero_point()), lamina_multiplier(p.scale(), other, step)};
      b = {static_cast<float>(q.zero_point()), lamina_multiplier(step_of(q), 1, step)};
    }
    switch (kind) {
      case Kind::add: break;
      case Kind::subtract: b.multiplier = -b.multiplier; break;
      case Kind::mean:
        a.multiplier /= 2;
        b.multiplier /= 2;
        break;
      case Kind::multiply: formula.operation = Operation::multiply; break;
      case Kind::divide: formula.operation = Operation::divide; break;
      case Kind::max: formula.operation = Operation::max; break;
      case Kind::min: formula.operation = Operation::min; break;
      case Kind::prelu: formula.operation = Operation::prelu; break;
    }
    return formula;
  }

  // Integer division truncates. Instead of trapping, division by zero gives 0 and INT64_MIN / -1
  // wraps.
  template <class T>
  static T quotient(T a, T b) {
    if (std::is_integral_v<T> && b == 0) return 0;
    if (std::is_same_v<T, int64_t> && b == T(-1)) return static_cast<T>(0 - wrapping(a));
    return a / b;
  }

  void combine(const Tile& tile, Kind kind, const lamina_view& y, const lamina_view& a,
               const lamina_view& b) const {
    if (is_real()) {
      const Formula formula = formula_for(kind);
      const auto kernel = micro_kernels_for(tile).combine;
      const auto apply = [&](auto... operands) { kernel(formula, operands...); };
      return for_each_plane([&](auto... operands) { with_long_rows(apply, operands...); }, y, a, b);
    }
    require(may_compute_wide, "the code for plain integers was not linked");
    const auto with = [&](auto function) { combine_wide(dtype_, function, y, a, b); };
    switch (kind) {
      case Kind::add: return with([](auto p, auto q) { return wrapping(p) + wrapping(q); });
      case Kind::subtract: return with([](auto p, auto q) { return wrapping(p) - wrapping(q); });
      case Kind::multiply: return with([](auto p, auto q) { return wrapping(p) * wrapping(q); });
      case Kind::divide: return with([](auto p, auto q) { return quotient(p, q); });
      case Kind::max: return with([](auto p, auto q) { return q != q ? q : std::max(p, q); });
      case Kind::min: return with([](auto p, auto q) { return q != q ? q : std::min(p, q); });
      case Kind::mean: return with([](auto p, auto q) { return (p + q) / 2; });
      case Kind::prelu:
        return with([](auto p, auto q) { return wrapping(p) * wrapping(p > 0 ? 1 : q); });
    }
  }

  Kind kind_;
};

template <Kind kind>
struct Binary : Arithmetic {
  static constexpr const char* examples[] = {
      "f32[2,5,9,7], f32[2,5,9,7]",  "f32[1,20,5,3], f32[1,20,1,1]", "f32[1,20,1,1], f32[2,20,5,3]",
      "f32[3,1,21], const f32[4,1]", "f32[70,3], const f32[3]",      "i64[3,7], i64[7]",
  };
  explicit Binary(const Node& node) : Arithmetic(node, kind, 2) {}
};

template <Kind kind>
struct Variadic : Arithmetic {
  static constexpr const char* examples[] = {"f32[2,5,9,7], f32[5,1,7]",
                                             "f32[3,1], f32[3,21], f32[2,1,21]", "f32[40]"};
  explicit Variadic(const Node& node) : Arithmetic(node, kind, any_count) {}
};

struct Add : Binary<Kind::add> {
  static constexpr Id id{"", "Add", 7};
  using Binary::Binary;
};
struct Sub : Binary<Kind::subtract> {
  static constexpr Id id{"", "Sub", 7};
  using Binary::Binary;
};
struct Mul : Binary<Kind::multiply> {
  static constexpr Id id{"", "Mul", 7};
  using Binary::Binary;
};
struct Div : Binary<Kind::divide> {
  static constexpr Id id{"", "Div", 7};
  static constexpr const char* examples[] = {"f32[2,5,9,7], const f32[5,1,1] in 0.5..2",
                                             "f32[3,21], f32[3,1] in 0.5..2", "i32[3,7], i32[7]"};
  using Binary::Binary;
};
struct PRelu : Binary<Kind::prelu> {
  static constexpr Id id{"", "PRelu", 7};
  static constexpr const char* examples[] = {"f32[2,20,3,7], const f32[20,1,1]",
                                             "f32[3,21], f32[21]"};
  using Binary::Binary;
};
struct Sum : Variadic<Kind::add> {
  static constexpr Id id{"", "Sum", 6};
  using Variadic::Variadic;
};
struct Mean : Variadic<Kind::mean> {
  static constexpr Id id{"", "Mean", 6};
  using Variadic::Variadic;
};
struct Max : Variadic<Kind::max> {
  static constexpr Id id{"", "Max", 6};
  using Variadic::Variadic;
};
struct Min : Variadic<Kind::min> {
  static constexpr Id id{"", "Min", 6};
  using Variadic::Variadic;
};

// Three or more real inputs become a chain of pairs, which can be quantized and fused.
template <class Layer>
struct InPairs {
  static constexpr Id anchor = Layer::id;
  static constexpr const char* name = "combine in pairs";
  static constexpr const char* examples[] = {"f32[3,1], f32[3,21], f32[2,1,21]"};

  static bool apply(const Node& node, Editor& graph) {
    constexpr bool is_mean = std::is_same_v<Layer, Mean>;
    if (node.input_count() <= 2 || node.input(0).dtype() != DType::f32) return false;
    if (node.input_count() > 1024) return false;  // Each new node costs as much as all inputs.
    Tensor result = node.input(0);
    for (int i = 1; i < node.input_count(); ++i) {
      result = graph.add({"", is_mean ? "Add" : anchor.type, 13, {result, node.input(i)}});
    }
    if (is_mean) {
      const Tensor count = graph.constant<float>({}, {static_cast<float>(node.input_count())});
      result = graph.add({"", "Div", 13, {result, count}});
    }
    return graph.replace(0, result);
  }
};

}  // namespace

LAMINA_REGISTER(Add, Sub, Mul, Div, PRelu, Sum, Mean, Max, Min, InPairs<Sum>, InPairs<Mean>,
                InPairs<Max>, InPairs<Min>)

}  // namespace lamina::elementwise
