// How the decoding layers read a detector's heads. They take each head in the type and with the
// scale that the layer before it wrote, so that no head is converted as a whole.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "lamina/elementary.hpp"
#include "lamina/plugin.hpp"

namespace lamina::detection {

// Calls visit(T{}) with the type of a head's elements.
template <class Visit>
decltype(auto) visit_head_type(DType dtype, const Visit& visit) {
  if (dtype == DType::u8) return visit(uint8_t{});
  if (dtype == DType::i8) return visit(int8_t{});
  if (dtype == DType::i16) return visit(int16_t{});
  return visit(float{});
}

// Turns the stored values of one head into real ones.
class HeadValues {
 public:
  HeadValues() = default;
  explicit HeadValues(const Tensor& head) : dtype_(head.dtype()) {
    require(
        dtype_ == DType::f32 || dtype_ == DType::u8 || dtype_ == DType::i8 || dtype_ == DType::i16,
        "\"", head.name(), "\" is ", dtype_, ", but must be float32, uint8, int8 or int16");
    require(head.rank() == 4 && head.count() > 0 && head.count() <= INT32_MAX, "\"", head.name(),
            "\" is ", head.shape(), ", but must be [rows, columns, anchors, values], with 1 to ",
            INT32_MAX, " elements");
    if (!head.is_quantized()) return;
    require(head.abi()->quantization.count == 1 && head.scale() > 0, "\"", head.name(),
            "\" must have one scale, above 0");
    scale_ = head.scale();
    zero_point_ = static_cast<float>(head.zero_point());
  }

  DType dtype() const { return dtype_; }
  float stored(const lamina_view& view, int64_t offset) const {
    return visit_head_type(
        dtype_, [&]<class T>(T) { return static_cast<float>(static_cast<T*>(view.data)[offset]); });
  }
  float real(float stored) const { return (stored - zero_point_) * scale_; }
  // The inverse of real() for a difference, and for a value.
  double in_steps(double difference) const { return difference / scale_; }
  double as_stored(double real) const { return in_steps(real) + zero_point_; }

 private:
  DType dtype_ = DType::f32;
  float scale_ = 1, zero_point_ = 0;
};

inline float exact_sigmoid(float x) { return static_cast<float>(1 / (1 + elementary::exp(-x))); }

// Returns the index of a text attribute's value among `names`, the first of which is the default.
inline int named_choice(const Node& node, const char* attribute,
                        std::initializer_list<const char*> names) {
  const std::string value = node.attribute(attribute, *names.begin());
  const auto* found = std::find(names.begin(), names.end(), value);
  require(found != names.end(), attribute, " may not be \"", value, "\"");
  return static_cast<int>(found - names.begin());
}

}  // namespace lamina::detection
