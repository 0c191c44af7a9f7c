// The operators on the bits of integers.
#include "elementwise/broadcasting.hpp"

namespace lamina::elementwise {
namespace {

// An integer of any type is widened to 64 bits, and the result is cut back to that type.
struct OnBits : Broadcasting {
  static constexpr const char* examples[] = {"i32[2,5,9] in -999..999, i32[5,1] in -999..999",
                                             "u8[3,21] in 0..255, u8[21] in 0..255"};

  OnBits(const Node& node, int input_count) : Broadcasting(node, input_count) {
    require(!is_float(dtype_) && dtype_ != DType::boolean, "the input is ", dtype_,
            ", and not an integer");
    require_inputs_of(dtype_);
  }

  template <class Function>
  void combine(const Tile& tile, Function function) const {
    map_wide<int64_t>(function, output_of(tile), broadcast_input(tile, 0),
                      broadcast_input(tile, node_.input_count() - 1));
  }
};

struct BitwiseAnd : OnBits {
  static constexpr Id id{"", "BitwiseAnd"};
  explicit BitwiseAnd(const Node& node) : OnBits(node, 2) {}
  void run(const Tile& tile) const {
    combine(tile, [](int64_t a, int64_t b) { return a & b; });
  }
};
struct BitwiseOr : OnBits {
  static constexpr Id id{"", "BitwiseOr"};
  explicit BitwiseOr(const Node& node) : OnBits(node, 2) {}
  void run(const Tile& tile) const {
    combine(tile, [](int64_t a, int64_t b) { return a | b; });
  }
};
struct BitwiseXor : OnBits {
  static constexpr Id id{"", "BitwiseXor"};
  explicit BitwiseXor(const Node& node) : OnBits(node, 2) {}
  void run(const Tile& tile) const {
    combine(tile, [](int64_t a, int64_t b) { return a ^ b; });
  }
};
struct BitwiseNot : OnBits {
  static constexpr Id id{"", "BitwiseNot"};
  static constexpr const char* examples[] = {"i16[2,5,9] in -999..999"};
  explicit BitwiseNot(const Node& node) : OnBits(node, 1) {}
  void run(const Tile& tile) const {
    combine(tile, [](int64_t a, int64_t) { return ~a; });
  }
};

// A shift by the type's width or more, or by a negative amount, shifts every bit out.
struct BitShift : OnBits {
  static constexpr Id id{"", "BitShift"};
  static constexpr const char* examples[] = {
      "u8[2,5,9] in 0..255, u8[5,1]; direction=\"LEFT\"",
      "i32[3,21] in -999..999, i32[21] in -2..70; direction=\"RIGHT\""};

  explicit BitShift(const Node& node) : OnBits(node, 2) {
    const auto direction = node.attribute<std::string>("direction");
    is_left_ = direction == "LEFT";
    require(is_left_ || direction == "RIGHT", "direction is \"", direction,
            "\", not LEFT or RIGHT");
  }
  void run(const Tile& tile) const {
    combine(tile, [&](int64_t a, int64_t by) -> int64_t {
      const bool is_logical = is_left_ || dtype_ == DType::u64;
      if (by < 0 || by > 63) return is_logical ? 0 : a >> 63;
      return is_logical ? static_cast<int64_t>(is_left_ ? wrapping(a) << by : wrapping(a) >> by)
                        : a >> by;
    });
  }

 private:
  bool is_left_;
};

}  // namespace

LAMINA_REGISTER(BitwiseAnd, BitwiseOr, BitwiseXor, BitwiseNot, BitShift)

}  // namespace lamina::elementwise
