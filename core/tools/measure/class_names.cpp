#include "core/tools/measure/class_names.hpp"

#include <algorithm>

#include "core/base/files.hpp"
#include "core/base/paths.hpp"
#include "core/base/words.hpp"

namespace lamina::core {
namespace {

constexpr std::string_view name_gaps = " \t,;:";

std::string plain_name(std::string_view words) {
  const size_t first = words.find_first_not_of(name_gaps);
  if (first == std::string_view::npos) return "";
  words = words.substr(first, words.find_last_not_of(name_gaps) + 1 - first);
  const bool has_apostrophes = words.size() > 1 && words.front() == '\'' && words.back() == '\'';
  return std::string(has_apostrophes ? words.substr(1, words.size() - 2) : unquoted(words));
}

// The entries of `names`, which is a block or is written in brackets or braces. A board's build has
// no YAML parser, and these two forms are all that data sets use.
std::vector<std::string> yaml_entries(const std::vector<std::string_view>& lines,
                                      const std::string& path) {
  constexpr std::string_view key = "names:";
  auto line =
      std::find_if(lines.begin(), lines.end(), [&](auto each) { return each.starts_with(key); });
  check(line != lines.end(), "{} has no line that begins with \"names:\"", path);
  const auto code_of = [](std::string_view text) {
    return trimmed(text.substr(0, text.find(" #")));
  };
  std::vector<std::string> entries{std::string(code_of(line->substr(key.size())))};
  for (++line; line != lines.end() && (line->empty() || line->find_first_of(" \t-#]}") == 0);
       ++line) {
    const std::string_view code = code_of(*line);
    if (!code.starts_with('#')) entries.emplace_back(code.substr(code.starts_with("- ") ? 2 : 0));
  }
  const std::string all = joined(entries, " ");
  return trimmed(all).find_first_of("[{") == 0 ? split(all, "[]{},") : entries;
}

// Splits off a number that stands before or behind a name.
std::optional<std::pair<int64_t, std::string>> numbered(const std::string& entry,
                                                        bool number_first) {
  const size_t gap = number_first ? entry.find_first_of(name_gaps) : entry.find_last_of(name_gaps);
  if (gap == std::string::npos) return {};
  const std::string before = plain_name(entry.substr(0, gap)),
                    behind = plain_name(entry.substr(gap));
  const std::optional<int64_t> number = to_integer(number_first ? before : behind);
  if (!number) return {};
  return std::pair(*number, number_first ? behind : before);
}

// Returns nothing unless every entry has a number of its own. The first may be a heading instead.
std::optional<ClassNames> by_numbers(const std::vector<std::string>& entries, bool number_first) {
  ClassNames names;
  for (const std::string& entry : entries) {
    const auto parts = numbered(entry, number_first);
    if (parts ? !names.insert(*parts).second : &entry != entries.data()) return {};
  }
  return names.empty() ? std::nullopt : std::optional(names);
}

}  // namespace

ClassNames read_class_names(const std::string& path, const TaskNotes& model,
                            const Feedback& feedback) {
  const std::string content = read_text(path), extension = extension_of(path);
  const std::vector<std::string_view> lines = lines_of(content);
  std::vector<std::string> entries(lines.begin(), lines.end());
  if (extension == ".yaml" || extension == ".yml") entries = yaml_entries(lines, path);
  for (std::string& entry : entries)
    entry = trimmed(entry.substr(0, entry.find_last_not_of(name_gaps) + 1));
  std::erase_if(entries, [](const std::string& entry) { return entry.empty() || entry[0] == '#'; });
  check(!entries.empty(), "{} has no names", path);

  // Names such as "speed limit 30" end in a number, so there it needs a comma or the like before
  // it.
  const bool has_columns = entries.back().find_first_of("\t,;:") != std::string::npos;
  std::optional<ClassNames> names = by_numbers(entries, true);
  if (!names && has_columns) names = by_numbers(entries, false);
  if (names) {
    const int64_t first = names->begin()->first, last = names->rbegin()->first;
    // One number beyond the classes may be a background's, unless all are shifted by one.
    const bool fits =
        last < model.end_class || (last == model.end_class && first != model.first_class + 1);
    check(model.classes() == 0 || fits,
          "{} numbers its names from {} to {}, but the model's classes are {} to {}", path, first,
          last, model.first_class, model.end_class - 1);
    return *names;
  }

  // A line too many may be a heading, or a background that the model's classes do not count.
  const std::vector<std::string> headings =
      split("name names class classes label labels background __background__ ???", " ");
  if (std::ssize(entries) == model.classes() + 1 &&
      std::count(headings.begin(), headings.end(), lower_case(plain_name(entries[0]))) > 0)
    entries.erase(entries.begin());
  const int64_t count = std::ssize(entries);
  const std::string mismatch = fmt::format("{} has {}, but the model has {} classes", path,
                                           counted(count, "name"), model.classes());
  check(count >= model.classes(),
        "{}\nname each class in order, or put its number before each name", mismatch);
  if (model.classes() > 0 && count > model.end_class) feedback.warn(mismatch);
  // A list may or may not begin with the background.
  const int64_t first = count == model.classes() ? model.first_class : 0;
  ClassNames in_order;
  for (int64_t i = 0; i < count; ++i) in_order[first + i] = plain_name(entries[i]);
  return in_order;
}

std::string name_of_class(const ClassNames& names, int64_t label) {
  return names.contains(label) ? names.at(label) : fmt::format("{}", label);
}

}  // namespace lamina::core
