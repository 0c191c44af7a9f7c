#include "core/toolchain/data/sample_files.hpp"

#include <algorithm>

#include "core/graph/files.hpp"
#include "core/toolchain/data/image.hpp"
#include "core/toolchain/data/paths.hpp"
#include "core/toolchain/data/tensors.hpp"
#include "core/toolchain/words.hpp"

namespace lamina::core {
namespace {

bool is_sample_file(const std::string& path) {
  return is_image_file(path) || is_described_tensor_file(path) || is_raw_file(path);
}

constexpr std::string_view separators = " \t,;";

std::string_view without_last_separators(std::string_view line) {
  return line.substr(0, line.find_last_not_of(separators) + 1);
}

SampleFile parse_line(std::string_view line, const std::string& list) {
  const auto path_of = [&](std::string_view words) {
    return locate(std::string(unquoted(without_last_separators(words))), list);
  };
  const size_t gap = line.find_last_of(separators);
  if (gap == std::string_view::npos) return {path_of(line)};
  const std::optional<int64_t> label = to_integer(unquoted(line.substr(gap + 1)));
  return {path_of(label ? line.substr(0, gap) : line), label};
}

// Why a line names no file.
std::string fault_of(std::string_view line, const SampleFile& parsed, const std::string& list) {
  for (const std::string& cell : split(line, ",;\t")) {
    for (const std::string& word : {cell, cell.substr(0, cell.rfind(' '))}) {
      if (!is_sample_file(std::string(unquoted(word))) || !path_exists(parse_line(word, list).path))
        continue;
      return text(
          "a line should hold a path and then at most a label, which is a whole number, not ",
          in_quotes(line));
    }
  }
  return text("there is no file ", in_quotes(parsed.path));
}

// "file,label"
bool is_heading(std::string_view line) {
  return line.find_first_of(separators) != std::string_view::npos &&
         line.find_first_of("./\\0123456789") == std::string_view::npos;
}

struct Listing {
  std::vector<std::string> samples, folders, others;
};

Listing sort_out(const std::string& folder) {
  Listing listing;
  for (const std::string& path : list_folder(folder)) {
    (is_folder(path)        ? listing.folders
     : is_sample_file(path) ? listing.samples
                            : listing.others)
        .push_back(path);
  }
  return listing;
}

}  // namespace

bool is_list_file(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".txt" || extension == ".list" || extension == ".lst" ||
         extension == ".csv" || extension == ".tsv";
}

std::vector<SampleFile> read_list_file(const std::string& path) {
  const std::string content = read_text(path);
  std::vector<SampleFile> files;
  std::vector<std::string> problems;
  int number = 0;
  for (const std::string_view whole_line : lines_of(content)) {
    ++number;
    const std::string_view line = without_last_separators(trimmed(whole_line));
    if (line.empty() || line.starts_with('#') || (number == 1 && is_heading(line))) continue;
    files.push_back(parse_line(line, path));
    if (!path_exists(files.back().path)) {
      problems.push_back(text(path, ":", number, ": ", fault_of(line, files.back(), path)));
    }
  }
  if (!problems.empty()) throw Problems(path + " cannot be used", problems);
  check(!files.empty(), path, " is empty: it should name a file on each line");
  return files;
}

std::vector<SampleFile> read_sample_folder(const std::string& folder, const Feedback& feedback) {
  std::vector<SampleFile> files;
  std::vector<std::string> passed_over;
  const auto take = [&](const Listing& listing, std::optional<int64_t> label) {
    for (const std::string& path : listing.samples) files.push_back({path, label});
    passed_over.insert(passed_over.end(), listing.others.begin(), listing.others.end());
    if (!label && listing.samples.empty()) return;
    passed_over.insert(passed_over.end(), listing.folders.begin(), listing.folders.end());
  };

  const Listing top = sort_out(folder);
  take(top, {});
  if (top.samples.empty()) {
    const auto number_of = [](const std::string& path) { return to_integer(file_name_of(path)); };
    const bool numbered = std::all_of(top.folders.begin(), top.folders.end(), number_of);
    for (int64_t i = 0; i < std::ssize(top.folders); ++i) {
      take(sort_out(top.folders[i]), numbered ? *number_of(top.folders[i]) : i);
    }
  }
  check(!files.empty(), "the folder ", folder, " has no images or tensor files");
  if (!passed_over.empty()) {
    feedback.warn(
        text("passed over as neither image nor tensor file: ", passed_over[0],
             passed_over.size() > 1 ? text(" and ", passed_over.size() - 1, " more") : ""));
  }
  return files;
}

}  // namespace lamina::core
