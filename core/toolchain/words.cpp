#include "core/toolchain/words.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

namespace lamina::core {
namespace {

template <class Number>
std::optional<Number> parse(std::string_view word) {
  word = trimmed(word);
  if (word.starts_with('+')) word.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc{} || end != word.data() + word.size() || !std::isfinite(number)) return {};
  return number;
}

size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view trimmed(std::string_view words) {
  constexpr std::string_view blanks = " \t\r\n";
  words.remove_prefix(std::min(words.find_first_not_of(blanks), words.size()));
  return words.substr(0, words.find_last_not_of(blanks) + 1);
}

std::string_view unquoted(std::string_view words) {
  const bool quoted =
      words.size() >= 2 && words.front() == words.back() && (words[0] == '"' || words[0] == '\'');
  return quoted ? words.substr(1, words.size() - 2) : words;
}

std::string lower_case(std::string_view words) {
  std::string lower(words);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::vector<std::string_view> lines_of(std::string_view content) {
  std::vector<std::string_view> lines;
  while (!content.empty()) {
    lines.push_back(content.substr(0, content.find_first_of("\r\n")));
    content.remove_prefix(lines.back().size());
    if (!content.empty()) content.remove_prefix(content.starts_with("\r\n") ? 2 : 1);
  }
  return lines;
}

std::vector<std::string> split(std::string_view words, std::string_view separators) {
  std::vector<std::string> parts;
  for (size_t at = 0; at < words.size();) {
    const size_t end = std::min(words.find_first_of(separators, at), words.size());
    if (end > at) parts.emplace_back(words.substr(at, end - at));
    at = end + 1;
  }
  return parts;
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string all;
  for (size_t i = 0; i < parts.size(); ++i) all.append(i == 0 ? "" : separator).append(parts[i]);
  return all;
}

std::string counted(int64_t count, std::string_view noun) {
  return text(count, " ", noun, count == 1 ? "" : "s");
}

std::optional<int64_t> to_integer(std::string_view word) {
  if (const std::optional<int64_t> plain = parse<int64_t>(word)) return plain;
  const std::optional<double> number = parse<double>(word);
  if (!number || *number != std::floor(*number) || std::abs(*number) > 0x1p53) return {};
  return static_cast<int64_t>(*number);
}

std::optional<double> to_number(std::string_view word) { return parse<double>(word); }

std::string suggestion(std::string_view word, const std::vector<std::string>& known) {
  const std::string typed = lower_case(word);
  size_t nearest = std::max<size_t>(typed.size() / 3, 2) + 1;
  std::string hint;
  for (const std::string& candidate : known) {
    if (std::abs(std::ssize(typed) - std::ssize(candidate)) >= nearest) continue;
    const size_t distance = edit_distance(typed, lower_case(candidate));
    if (distance < nearest) {
      nearest = distance;
      hint = text(": did you mean ", in_quotes(candidate), "?");
    }
  }
  return hint;
}

}  // namespace lamina::core
