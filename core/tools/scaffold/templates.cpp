// A template is a working project of the layer com.example::MyLayer. Using it means renaming that
// layer.
#include <algorithm>
#include <cstring>
#include <filesystem>

#include "core/base/files.hpp"
#include "core/base/output_file.hpp"
#include "core/base/words.hpp"
#include "core/tools/scaffold/spelling.hpp"

namespace lamina::core::scaffold {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> entries_of(const std::string& folder, fs::file_type type) {
  std::vector<std::string> names;
  std::error_code failure;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
    if (entry.status().type() == type) names.push_back(entry.path().filename());
  }
  check(!failure, "the templates in {} cannot be read: {}", folder, failure.message());
  std::sort(names.begin(), names.end());
  return names;
}

std::string templates_folder() { return installation_root() + "/share/lamina/templates"; }

std::string cmake_string(std::string_view value) {
  std::string quoted = "\"";
  for (const char c : value)
    quoted += fmt::format("{}{}", std::strchr("\"\\$;", c) ? "\\" : "", std::string(1, c));
  return quoted + '"';
}

// All names are replaced in one pass, so that text which was put in is not replaced again.
std::string renamed(std::string_view source, const Operator& op) {
  const std::pair<std::string_view, std::string> changes[] = {
      {"\"com.example\"", string_literal(op.domain)},
      {"\"MyLayer\"", string_literal(op.type)},
      {"MyLayer", class_name(op)},
      {"my_layer", project_name(op)},
      {"Lamina REQUIRED", "Lamina REQUIRED HINTS " + cmake_string(installation_root())}};
  std::string result;
  while (!source.empty()) {
    const auto change = std::find_if(std::begin(changes), std::end(changes), [&](const auto& each) {
      return source.starts_with(each.first);
    });
    const bool is_changed = change != std::end(changes);
    result += is_changed ? std::string_view(change->second) : source.substr(0, 1);
    source.remove_prefix(is_changed ? change->first.size() : 1);
  }
  return result;
}

}  // namespace

std::vector<std::string> template_names() {
  std::vector<std::string> names = entries_of(templates_folder(), fs::file_type::directory);
  std::erase(names, "port");  // That one is no plugin, and is copied as it is.
  return names;
}

Project project_from_template(const std::string& name, const Operator& op) {
  const std::string folder = templates_folder() + "/" + name;
  Project project;
  for (const std::string& file : entries_of(folder, fs::file_type::regular)) {
    project[renamed(file, op)] = renamed(read_text(folder + "/" + file), op);
  }
  return project;
}

void write_project(const Project& project, const std::string& folder) {
  std::vector<std::string> taken;
  std::error_code failure;
  for (const auto& [name, content] : project) {
    if (fs::exists(fs::symlink_status(fs::path(folder) / name, failure))) taken.push_back(name);
  }
  check(taken.empty(), "{} already has {}, so nothing was written: choose another folder with -o",
        folder, joined(taken));
  fs::create_directories(folder, failure);
  check(!failure, "the folder {} cannot be made: {}", folder, failure.message());
  for (const auto& [name, content] : project)
    write_file(fs::path(folder) / name, new_file, content);
}

}  // namespace lamina::core::scaffold
