// Layers whose values are known when compiling. They read no input, so they always fold.
#include <algorithm>
#include <cmath>

#include "elements.hpp"
#include "lamina/index_lists.hpp"

namespace lamina::shape {
namespace {

class Source {
 public:
  static constexpr Kernel f32{};

  void shape(Shapes& outputs) const { outputs.set(0, dtype_, shape_); }
  void dataflow(Dataflow& flow) const { flow.pass(shape_).writes(0, same_axes(shape_.size())); }

  void run(const Tile& tile) const {
    const Elements& y = untyped_output(tile, dtype_);
    const std::byte* values = borrowed_ != nullptr ? borrowed_ : owned_.data();
    if (repeats_) return fill(y, values);
    Elements stored = y;
    const Dims strides = dense_strides(shape_);
    std::copy(strides.begin(), strides.end(), stored.stride);
    stored.data = const_cast<std::byte*>(values + dot(strides, y.origin) * width_of(y));
    copy(stored, y);
  }

 protected:
  void describe(DType dtype, const Dims& shape) {
    require_addressable(shape);
    dtype_ = dtype;
    shape_ = shape;
  }
  void hold(const Tensor& tensor) {
    describe(tensor.dtype(), tensor.shape());
    borrowed_ = static_cast<const std::byte*>(tensor.abi()->data);
  }
  template <class T>
  void hold(const std::vector<T>& values, bool is_scalar) {
    describe(dtype_of<T>(), is_scalar ? Dims{} : Dims{std::ssize(values)});
    const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
    owned_.assign(bytes.begin(), bytes.end());
  }
  // Repeats the one value that is held.
  void repeat_to(const Dims& shape) {
    require(shape_.product() == 1, "value must have one element, but it is ", shape_);
    describe(dtype_, shape);
    repeats_ = true;
  }

 private:
  DType dtype_ = DType::unknown;
  Dims shape_;
  const std::byte* borrowed_ = nullptr;
  std::vector<std::byte> owned_;
  bool repeats_ = false;
};

struct Constant : Source {
  static constexpr Id id{"", "Constant"};
  static constexpr const char* examples[] = {"; value_floats=[1.5,2,3]", "; value_int=7"};

  explicit Constant(const Node& node) {
    if (node.has_attribute("value")) {
      hold(node.attribute<Tensor>("value"));
    } else if (node.has_attribute("value_float")) {
      hold<float>({node.attribute<float>("value_float")}, true);
    } else if (node.has_attribute("value_int")) {
      hold<int64_t>({node.attribute<int64_t>("value_int")}, true);
    } else if (node.has_attribute("value_floats")) {
      hold(node.attribute<std::vector<float>>("value_floats"), false);
    } else {
      require(node.has_attribute("value_ints"), "it needs a dense, numeric value");
      hold(node.attribute<IndexList>("value_ints"), false);
    }
  }
};

struct ConstantOfShape : Source {
  static constexpr Id id{"", "ConstantOfShape"};
  static constexpr const char* examples[] = {"i64[3] = {2,3,4}"};

  explicit ConstantOfShape(const Node& node) {
    if (node.has_attribute("value")) {
      hold(node.attribute<Tensor>("value"));
    } else {
      hold<float>({0}, true);
    }
    repeat_to(Dims::of(constant_indices(node.input(0))));
  }
};

struct Shape : Source {
  static constexpr Id id{"", "Shape"};
  static constexpr const char* examples[] = {"f32[2,3,4]", "f32[2,3,4,5]; start=1 end=-1"};

  explicit Shape(const Node& node) {
    const Dims shape = node.input(0).shape();
    const int64_t rank = shape.size();
    const auto place = [&](const char* name, int64_t fallback) {
      const int64_t axis = node.attribute(name, fallback);
      return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    const int64_t* start = place("start", 0);
    hold(IndexList(start, std::max(start, place("end", rank))), false);
  }
};

struct Size : Source {
  static constexpr Id id{"", "Size"};
  static constexpr const char* examples[] = {"f32[2,3,4]"};

  explicit Size(const Node& node) { hold<int64_t>({node.input(0).count()}, true); }
};

// Counts in uint64, which holds the distance between any two integers. A double would round it.
template <class T>
uint64_t count_integers(T start, T limit, T delta) {
  const bool rises = delta > 0;
  if (rises ? limit <= start : limit >= start) return 0;
  const uint64_t distance = static_cast<uint64_t>(limit) - static_cast<uint64_t>(start);
  const auto step = static_cast<uint64_t>(delta);
  return rises ? (distance - 1) / step + 1 : (-distance - 1) / -step + 1;
}

// ONNX's Range. The class has another name because the SDK has a Range.
class Progression : public Source {
 public:
  static constexpr Id id{"", "Range"};
  static constexpr const char* examples[] = {"f32[] = {1}, f32[] = {9}, f32[] = {0.75}",
                                             "i32[] = {10}, i32[] = {-4}, i32[] = {-3}"};

  explicit Progression(const Node& node) : node_(node) {
    const DType dtype = node.input(0).dtype();
    double count = 0;
    visit_numbers(dtype, [&]<class T>(T) {
      require(scalar<T>(2) != 0, "delta is 0");
      if constexpr (std::is_integral_v<T>) {
        count = static_cast<double>(count_integers(scalar<T>(0), scalar<T>(1), scalar<T>(2)));
      } else {
        count = std::ceil((static_cast<double>(scalar<T>(1)) - scalar<T>(0)) / scalar<T>(2));
      }
    });
    require(count < 0x1p40, "start, limit and delta give too many elements");
    describe(dtype, {count > 0 ? static_cast<int64_t>(count) : 0});
  }

  void run(const Tile& tile) const {
    visit_numbers(node_.input(0).dtype(), [&]<class T>(T) {
      // Unsigned, so that a product may wrap on the way to a sum that fits.
      using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
      const auto start = static_cast<Wide>(scalar<T>(0)), delta = static_cast<Wide>(scalar<T>(2));
      const View<T> y = tile.output<T>();
      for (int64_t i = 0; i < y.extent(0); ++i) {
        y(i) = static_cast<T>(start + static_cast<Wide>(y.origin(0) + i) * delta);
      }
    });
  }

 private:
  template <class Visit>
  static void visit_numbers(DType dtype, Visit visit) {
    switch (dtype) {
      case DType::f32: return visit(float{});
      case DType::f64: return visit(double{});
      case DType::i16: return visit(int16_t{});
      case DType::i32: return visit(int32_t{});
      case DType::i64: return visit(int64_t{});
      default: refuse("a range cannot be ", dtype);
    }
  }

  template <class T>
  T scalar(int input) const {
    const std::span<const T> values = node_.input(input).values<T>();
    require(values.size() == 1, "input ", input, " must be one value, not ", values.size());
    return values[0];
  }

  Node node_;
};

}  // namespace

LAMINA_REGISTER(Constant, ConstantOfShape, Shape, Size, Progression)

}  // namespace lamina::shape
