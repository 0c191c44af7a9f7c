#include "core/tools/measure/label_files.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/base/paths.hpp"
#include "core/base/words.hpp"

namespace lamina::core {
namespace {

// The folders in which the labels of the images in a folder may lie.
std::vector<std::string> label_folders(const std::string& images,
                                       const std::vector<std::string>& beside) {
  std::vector<std::string> parts = split(absolute_path(images), "/"), folders;
  const auto named = std::find_if(parts.rbegin(), parts.rend(), [](const std::string& part) {
    return lower_case(part) == "images" || lower_case(part) == "jpegimages";
  });
  for (const std::string& name : beside) {
    if (name.empty()) folders.push_back(images);
    if (name.empty() || named == parts.rend()) continue;
    const std::string parent = "/" + joined({parts.begin(), named.base() - 1}, "/");
    for (const std::string& sibling : list_folder(parent)) {
      if (lower_case(file_name_of(sibling)) == lower_case(name))
        folders.push_back(sibling + "/" + joined({named.base(), parts.end()}, "/"));
    }
  }
  return folders;
}

}  // namespace

std::string stem_of(const std::string& path) {
  const std::string name = file_name_of(path);
  return name.substr(0, name.rfind('.'));
}

int64_t LabelFiles::missing() const { return std::count(paths.begin(), paths.end(), ""); }

LabelFiles find_label_files(const SampleSet& samples, const std::string& folder,
                            const std::vector<std::string>& beside,
                            const std::vector<std::string>& extensions) {
  using ByStem = std::map<std::string, std::string>;
  const auto list = [&](const std::string& path) {
    ByStem files;
    for (const std::string& file :
         is_folder(path) ? list_folder(path) : std::vector<std::string>{}) {
      if (std::count(extensions.begin(), extensions.end(), extension_of(file)) > 0)
        files.emplace(stem_of(file), file);
    }
    return files;
  };
  std::map<std::string, ByStem> by_image_folder;
  LabelFiles found;
  for (int64_t image = 0; image < samples.images(); ++image) {
    const std::string name = samples.image_name(image);
    const auto [files, is_new] = by_image_folder.try_emplace(folder.empty() ? folder_of(name) : "");
    if (is_new) {
      for (const std::string& path :
           folder.empty() ? label_folders(files->first, beside) : std::vector{folder}) {
        if (files->second.empty()) files->second = list(path);
      }
    }
    // The frames of a film, or the samples of a tensor file, have no file each.
    const auto own = name.ends_with(']') ? files->second.end() : files->second.find(stem_of(name));
    found.paths.push_back(own == files->second.end() ? "" : own->second);
  }

  const std::set<std::string> used(found.paths.begin(), found.paths.end());
  for (const auto& [images, files] : by_image_folder) {
    for (const auto& [stem, path] : files) {
      const bool names_classes = lower_case(stem) == "classes" || lower_case(stem) == "labels";
      if (!used.contains(path) && !names_classes) found.orphans.push_back(path);
    }
  }
  return found;
}

std::string first_and_count(const std::vector<std::string>& names) {
  return names.size() > 1 ? fmt::format("{} and {} more", names[0], names.size() - 1) : names.at(0);
}

}  // namespace lamina::core
