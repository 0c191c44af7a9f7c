// Turns names from a model into identifiers and literals of C and C++. Whatever a name contains, it
// cannot become code.
#pragma once

#include <string>
#include <string_view>

#include "core/tools/scaffold/scaffold.hpp"

namespace lamina::core::scaffold {

// The name as lower-case words with underscores, beginning with a letter. `fallback` stands in for
// an empty name, and is put before one that begins with a digit.
std::string snake_case(std::string_view name, std::string_view fallback);
// The layer's class, as in "WarpAffineLayer". The suffix keeps it apart from the SDK's names.
std::string class_name(const Operator& op);
// A type's name in an example, as in "f32" and "bool".
std::string short_name(DType dtype);
// The value as a string literal, including its quotes.
std::string string_literal(std::string_view value);

}  // namespace lamina::core::scaffold
