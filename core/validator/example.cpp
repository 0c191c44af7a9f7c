#include "core/validator/example.hpp"

#include <cctype>
#include <charconv>
#include <cmath>

namespace lamina::core {
namespace {

constexpr std::pair<std::string_view, DType> type_names[] = {
    {"f32", DType::f32}, {"f64", DType::f64}, {"u8", DType::u8},       {"i8", DType::i8},
    {"u16", DType::u16}, {"i16", DType::i16}, {"u32", DType::u32},     {"i32", DType::i32},
    {"u64", DType::u64}, {"i64", DType::i64}, {"bool", DType::boolean}};

struct Number {
  double real = 0;
  std::optional<int64_t> integer;
};

class Parser {
 public:
  Parser(std::string_view line, Specimen& specimen, Random& random)
      : line_(line), rest_(line), specimen_(specimen), random_(random) {}

  void parse() {
    if (!at_end() && !rest_.starts_with(';') && !rest_.starts_with('@')) {
      do {
        specimen_.node.inputs.push_back(input());
      } while (accept(","));
    }
    if (!at_end() && !rest_.starts_with('@')) expect(";");
    int64_t outputs = 1;
    while (!at_end()) {
      if (accept("@outputs=")) {
        outputs = integer();
        if (outputs < 1 || outputs > 1024) expected("1 to 1024 outputs");
      } else if (accept("@opset=")) {
        specimen_.node.opset = static_cast<int>(integer());
      } else {
        specimen_.node.attributes.push_back(attribute());
      }
      accept(",");
    }
    for (int i = 0; i < outputs; ++i) {
      specimen_.node.outputs.push_back(specimen_.add({text("output ", i)}, {}));
    }
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    fail("column ", line_.size() - rest_.size() + 1, ": expected ", what, ", but found ",
         rest_.empty() ? "the end" : in_quotes(rest_.substr(0, 12)));
  }
  bool at_end() {
    while (!rest_.empty() && std::isspace(static_cast<unsigned char>(rest_[0]))) take(1);
    return rest_.empty();
  }
  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  bool accept(std::string_view word) {
    if (at_end() || !rest_.starts_with(word)) return false;
    take(word.size());
    return true;
  }
  void expect(std::string_view word) {
    if (!accept(word)) expected(in_quotes(word));
  }
  // The opening bracket has been read.
  template <class Element>
  void list(std::string_view closing, Element element) {
    if (accept(closing)) return;
    do {
      element();
    } while (accept(","));
    expect(closing);
  }

  Number number() {
    if (accept("true")) return {1, 1};
    if (accept("false")) return {0, 0};
    // Alone, "1." would be read out of the range "1..2".
    const std::string_view digits = rest_.substr(0, rest_.find(".."));
    Number value;
    const char* end = std::from_chars(digits.begin(), digits.end(), value.real).ptr;
    if (end == digits.begin()) expected("a number");
    int64_t whole = 0;
    const std::from_chars_result read = std::from_chars(digits.begin(), end, whole);
    if (read.ptr == end && read.ec == std::errc()) value.integer = whole;
    take(end - digits.begin());
    return value;
  }
  int64_t integer() {
    const std::string_view before = rest_;
    if (const std::optional<int64_t> value = number().integer) return *value;
    rest_ = before;
    expected("an integer");
  }

  std::optional<DType> type() {
    for (const auto& [name, dtype] : type_names) {
      if (accept(name)) return dtype;
    }
    return std::nullopt;
  }

  Array values(DType dtype, bool& is_constant) {
    Dims shape;
    expect("[");
    list("]", [&] {
      if (shape.size() == max_rank) expected("at most 8 axes");
      shape.push_back(integer());
    });
    const bool is_float = dtype == DType::f32 || dtype == DType::f64;
    if (accept("=")) {
      is_constant = true;
      expect("{");
      std::vector<double> reals;
      std::vector<int64_t> integers;
      list("}", [&] { is_float ? reals.push_back(number().real) : integers.push_back(integer()); });
      return (is_float ? Array::of(shape, reals) : Array::of(shape, integers)).cast(dtype);
    }
    double low = is_float ? -1 : 0, high = is_float || dtype == DType::boolean ? 1 : 9;
    if (accept("in ")) {
      low = number().real;
      expect("..");
      high = number().real;
    }
    return random_values(dtype, shape, low, high, random_);
  }

  TensorId input() {
    if (accept("none")) return no_tensor;
    bool is_constant = accept("const ");
    const std::optional<DType> dtype = type();
    if (!dtype) expected("an input, such as f32[1,8,9,9]");
    const Array array = values(*dtype, is_constant);
    return specimen_.add({.name = text("input ", specimen_.node.inputs.size()),
                          .data = is_constant ? array.data : Blob()},
                         array);
  }

  std::string string() {
    std::string value;
    while (!rest_.empty() && rest_[0] != '"') {
      if (rest_[0] == '\\') take(1);
      value += take(1);
    }
    expect("\"");
    return value;
  }

  Attribute attribute() {
    Attribute result{accept("\"") ? string() : std::string(take(rest_.find_first_of("= ")))};
    if (result.name.empty() || result.name[0] == '@') {
      expected("an attribute, @outputs or @opset before this");
    }
    expect("=");
    if (const std::optional<DType> dtype = type()) {
      bool is_constant = true;
      result.value = values(*dtype, is_constant);
      return result;
    }
    Attribute::Ints ints;
    Attribute::Floats floats;
    Attribute::Strings strings;
    const auto element = [&] {
      if (accept("\"")) return strings.push_back(string());
      const Number value = number();
      floats.push_back(static_cast<float>(value.real));
      if (value.integer) ints.push_back(*value.integer);
    };
    accept("[") ? list("]", element) : element();
    if (!strings.empty()) {
      result.value = strings;
    } else if (ints.size() == floats.size()) {
      result.value = ints;
    } else {
      result.value = floats;
    }
    return result;
  }

  std::string_view line_, rest_;
  Specimen& specimen_;
  Random& random_;
};

}  // namespace

Specimen parse_example(std::string_view line, Node node, const Registry& registry, Random& random) {
  Specimen specimen{&registry, {}, std::move(node)};
  Parser(line, specimen, random).parse();
  return specimen;
}

}  // namespace lamina::core
