#include "core/tools/scaffold/spelling.hpp"

#include <cctype>

#include "core/base/words.hpp"

namespace lamina::core::scaffold {

std::string snake_case(std::string_view name, std::string_view fallback) {
  constexpr size_t longest = 64;
  std::string words;
  const auto at = [&](size_t i) -> unsigned char { return i < name.size() ? name[i] : 0; };
  for (size_t i = 0; i < name.size() && words.size() < longest; ++i) {
    const bool follows_word = i > 0 && (std::islower(at(i - 1)) || std::islower(at(i + 1)));
    if (std::isupper(at(i)) && follows_word) words += ' ';
    words += at(i) < 128 && std::isalnum(at(i)) ? static_cast<char>(std::tolower(at(i))) : ' ';
  }
  const std::string result = joined(split(words, " "), "_");
  if (result.empty()) return std::string(fallback);
  return std::isdigit(result[0]) ? fmt::format("{}_{}", fallback, result) : result;
}

std::string project_name(const Operator& op) {
  const std::string name = snake_case(op.type, "op");
  for (const char* taken : {"all", "clean", "help", "install", "package", "test"}) {
    if (name == taken) return name + "_layer";  // CMake keeps these for targets of its own.
  }
  return name;
}

std::string class_name(const Operator& op) {
  std::string name;
  for (std::string word : split(snake_case(op.type, "op"), "_")) {
    word[0] = static_cast<char>(std::toupper(word[0]));
    name += word;
  }
  return name.ends_with("Layer") ? name : name + "Layer";
}

std::string short_name(DType dtype) {
  const std::string name = name_of(dtype);
  return dtype == DType::boolean ? name : fmt::format("{}{}", name[0], 8 * size_of(dtype));
}

std::string string_literal(std::string_view value) {
  std::string literal = "\"";
  for (const char c : value) {
    if (c == '"' || c == '\\' || c == '?') literal += '\\';  // "??" begins a trigraph.
    literal += c >= ' ' && c <= '~' ? std::string(1, c)
                                    : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

}  // namespace lamina::core::scaffold
