#pragma once

#include <cstdio>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "lamina/dims.hpp"
#include "lamina/dtype.hpp"

namespace lamina {

// If a layer's constructor throws this, the layer declines the node and the next plugin is asked.
// If any other hook throws it, that is an error. In both cases the text is written for the user.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

template <class Part>
void append(std::string& out, const Part& part) {
  if constexpr (std::is_same_v<Part, Dims>) {
    out += '[';
    for (int axis = 0; axis < part.size(); ++axis) {
      out += (axis == 0 ? "" : ", ") + std::to_string(part[axis]);
    }
    out += ']';
  } else if constexpr (std::is_enum_v<Part>) {
    out += name_of(part);
  } else if constexpr (std::is_floating_point_v<Part>) {
    char digits[32];
    std::snprintf(digits, sizeof digits, "%g", static_cast<double>(part));
    out += digits;
  } else if constexpr (std::is_integral_v<Part>) {
    out += std::to_string(part);
  } else {
    out += std::string_view(part);
  }
}

}  // namespace detail

// Joins text, numbers, shapes and types.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  (detail::append(joined, parts), ...);
  return joined;
}

#ifdef LAMINA_BRIEF_REFUSALS

// In firmware, the built-in layers do without their reasons, which would be a fifth of their code.
// Each of their nodes was accepted once before, when the model was compiled.
inline namespace brief {

[[noreturn, gnu::cold, gnu::noinline]] inline void refuse_briefly() {
  throw Refusal("it refuses its operands; `lamina run` on Linux says why");
}
template <class... Parts>
[[noreturn, gnu::always_inline]] inline void refuse(const Parts&...) {
  refuse_briefly();
}
template <class... Parts>
[[gnu::always_inline]] inline void require(bool condition, const Parts&...) {
  if (!condition) refuse_briefly();
}

}  // namespace brief

#else

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... reason) {
  throw Refusal(text(reason...));
}

// Throws a Refusal unless the condition holds. The other arguments are joined into its text:
//   require(x.rank() == 4, "the input must have 4 axes, but it is ", x.shape());
template <class... Parts>
void require(bool condition, const Parts&... reason) {
  if (!condition) [[unlikely]] {
    refuse(reason...);
  }
}

#endif

}  // namespace lamina
