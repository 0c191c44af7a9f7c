// COCO's JSON format. It has three lists: images, categories, and annotations that refer to both by
// their ids.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/base/files.hpp"
#include "core/base/json.hpp"
#include "core/base/paths.hpp"
#include "core/base/words.hpp"
#include "core/tools/measure/box_labels.hpp"
#include "core/tools/measure/label_files.hpp"

namespace lamina::core {
namespace {

class CocoFile {
 public:
  explicit CocoFile(const std::string& path) : path_(path) {
    try {
      root_ = Json::parse(read_text(path));
    } catch (const Json::exception& error) {
      const std::string_view what = error.what();
      fail("{} is no JSON: {}", path, what.substr(what.find("] ") + 2));
    }
    for (const char* list : {"images", "annotations", "categories"}) {
      check(root_.is_object() && root_.contains(list) && root_[list].is_array(),
            "{} is not in COCO's format: it has no list of \"{}\"", path, list);
    }
  }

  // Calls `visit` with each entry of a list. Any fault names the entry.
  template <class Visit>
  void for_each(const char* list, const Visit& visit) const {
    int64_t index = 0;
    for (const Json& entry : root_[list]) {
      try {
        visit(entry);
      } catch (const Error& error) {
        fail("{}: {}[{}]: {}", path_, list, index, error.what());
      }
      ++index;
    }
  }

 private:
  const std::string& path_;
  Json root_;
};

const Json& member(const Json& entry, const char* key) {
  check(entry.is_object() && entry.contains(key), "it has no \"{}\"", key);
  return entry[key];
}

int64_t integer_member(const Json& entry, const char* key) {
  const Json& value = member(entry, key);
  const std::optional<int64_t> number =
      value.is_string() ? to_integer(value.get_ref<const std::string&>())
      : value.is_primitive()
          ? to_integer(value.is_boolean() ? (value == true ? "1" : "0") : value.dump())
          : std::nullopt;
  check(number && std::abs(*number / 2) < INT64_MAX / 4, "its \"{}\" is no whole number", key);
  return *number;
}

// Some data sets identify their images by text.
std::string id_member(const Json& entry, const char* key) {
  const Json& value = member(entry, key);
  return value.is_string() ? value.get<std::string>()
                           : fmt::format("{}", integer_member(entry, key));
}

std::string file_member(const Json& image) {
  const Json& value = member(image, "file_name");
  check(value.is_string(), "its \"file_name\" is no text");
  std::string name = value.get<std::string>();
  std::replace(name.begin(), name.end(), '\\', '/');
  return name;
}

TrueBox box_of(const Json& annotation) {
  const Json& box = member(annotation, "bbox");
  check(box.is_array() && box.size() == 4 &&
            std::all_of(
                box.begin(), box.end(),
                [](const Json& x) { return x.is_number() && std::abs(x.get<double>()) < 1e9; }) &&
            box[2] >= 0 && box[3] >= 0,
        "its \"bbox\" should be left, top, width and height");
  const auto at = [&](int i) { return box[i].get<float>(); };
  return {{at(0), at(1), at(0) + at(2), at(1) + at(3)},
          integer_member(annotation, "category_id"),
          annotation.contains("iscrowd") && integer_member(annotation, "iscrowd") != 0};
}

// Returns the model's class for each category's id.
std::map<int64_t, int64_t> number_categories(const ClassNames& categories, const std::string& path,
                                             const LabelRequest& request) {
  check(!categories.empty(), "{} has no categories", path);
  const TaskNotes& model = request.model;
  const int64_t count = std::ssize(categories), lowest = categories.begin()->first,
                highest = categories.rbegin()->first;
  std::map<int64_t, int64_t> classes;
  const auto shifted = [&](int64_t offset) {
    for (const auto& [id, name] : categories) classes[id] = id + offset;
    return classes;
  };
  if (request.offset) return shifted(*request.offset);
  if (count == model.classes()) {
    for (const auto& [id, name] : categories)
      classes.emplace(id, model.first_class + std::ssize(classes));
    return classes;
  }
  // Where the ids end with the model's last class, or one behind it, they need only be shifted.
  // That covers a column for each of COCO's 90 ids, and an unused category 0 before the others.
  if (lowest >= 0 && (highest == model.end_class - 1 || highest == model.end_class))
    return shifted(model.end_class - 1 - highest);
  if (lowest == 0) return shifted(model.first_class);
  if (model.classes() == 80 && highest > 80 && highest <= 90) {
    for (int64_t index = 0; index < 80; ++index)
      classes[coco_id_of(index)] = model.first_class + index;
    return classes;
  }
  fail(
      "{} has {} categories, with ids from {} to {}, but the model's classes are {} to {}\nlist a "
      "category for each class, or give the --label-offset that turns an id into a class",
      path, count, lowest, highest, model.first_class, model.end_class - 1);
}

}  // namespace

BoxLabels read_coco_labels(const std::string& path, const LabelRequest& request) {
  const CocoFile file(path);
  const SampleSet& samples = request.samples;
  BoxLabels labels{path, std::vector<BoxLabels::OfImage>(samples.images())};

  // An entry is for the image whose path ends in its file_name, or else that has its name.
  std::multimap<std::string, int64_t> by_name;
  for (int64_t i = 0; i < samples.images(); ++i)
    by_name.emplace(file_name_of(samples.image_name(i)), i);
  std::map<std::string, std::vector<int64_t>> by_id;
  std::vector<std::string> entries(samples.images()), absent;
  file.for_each("images", [&](const Json& image) {
    const std::string name = file_member(image);
    const auto [own, is_new] = by_id.try_emplace(id_member(image, "id"));
    check(is_new, "its id is that of an earlier image");
    const auto [first, last] = by_name.equal_range(file_name_of(name));
    for (auto candidate = first; candidate != last; ++candidate) {
      const int64_t index = candidate->second;
      const bool is_only = std::next(first) == last;
      if (!is_only && !absolute_path(samples.image_name(index)).ends_with("/" + name)) continue;
      check(entries[index].empty(), "{} and the earlier {} both stand for {}", in_quotes(name),
            in_quotes(entries[index]), samples.image_name(index));
      entries[index] = name;
      own->second.push_back(index);
      if (image.contains("width") && image.contains("height"))
        labels.images[index].size = {integer_member(image, "height"),
                                     integer_member(image, "width")};
    }
    if (own->second.empty()) absent.push_back(in_quotes(name));
  });
  std::vector<std::string> unlisted;
  for (int64_t i = 0; i < samples.images(); ++i) {
    if (entries[i].empty()) unlisted.push_back(samples.image_name(i));
  }
  if (!unlisted.empty())
    fail("the labels do not match the images: {} does not list {}", path,
         first_and_count(unlisted));
  if (!absent.empty())
    request.feedback.warn(
        fmt::format("{} also lists {}, which are left out", path, first_and_count(absent)));

  ClassNames categories;
  file.for_each("categories", [&](const Json& category) {
    const int64_t id = integer_member(category, "id");
    const bool is_named = category.contains("name") && category["name"].is_string();
    categories[id] = is_named ? category["name"].get<std::string>() : "";
  });
  const std::map<int64_t, int64_t> classes = number_categories(categories, path, request);
  for (const auto& [id, name] : categories) {
    if (classes.contains(id) && !name.empty()) labels.names[classes.at(id)] = name;
  }

  const TaskNotes& model = request.model;
  file.for_each("annotations", [&](const Json& annotation) {
    const std::string id = id_member(annotation, "image_id");
    check(by_id.contains(id), "no image has the id {}", in_quotes(id));
    TrueBox box = box_of(annotation);
    const int64_t category = box.label;
    check(categories.contains(category), "no category has the id {}", category);
    box.label = classes.contains(category) ? classes.at(category) : -1;
    check(box.label >= model.first_class && box.label < model.end_class,
          "the category {} would be class {}, but the model's classes are {} to {}", category,
          box.label, model.first_class, model.end_class - 1);
    for (const int64_t image : by_id[id]) labels.images[image].boxes.push_back(box);
  });
  return labels;
}

std::optional<std::string> find_coco_file(const std::string& images) {
  const std::string own = absolute_path(images), name = file_name_of(own), parent = folder_of(own);
  const std::string root =
      lower_case(file_name_of(parent)) == "images" ? folder_of(parent) : parent;
  for (const std::string& folder : {own, root + "/annotations", root}) {
    if (!is_folder(folder)) continue;
    std::vector<std::string> files = list_folder(folder);
    std::erase_if(files, [](const std::string& file) { return extension_of(file) != ".json"; });
    for (const std::string& file : files) {
      if (stem_of(file) == "instances_" + name || stem_of(file) == name) return file;
    }
    // Any other file must be the only one, and say by its name or folder that it holds labels.
    if (files.size() != 1) continue;
    const std::string last = lower_case(files[0].substr(root.size()));
    for (const char* word : {"annotations", "instances", "coco", "labels"}) {
      if (last.find(word) != std::string::npos) return files[0];
    }
  }
  return {};
}

std::string find_coco_images(const std::string& path) {
  std::string name;
  CocoFile(path).for_each("images", [&](const Json& image) {
    if (name.empty()) name = file_member(image);
  });
  check(!name.empty(), "{} lists no image", path);
  // COCO's own files are named like instances_val2017.json, for the folder val2017.
  const std::string here = folder_of(absolute_path(path)), stem = stem_of(path);
  const std::string part = stem.substr(stem.rfind('_') + 1);
  for (const std::string& root : {here, folder_of(here)}) {
    for (const std::string& below :
         {std::string(), "/" + part, "/images/" + part, std::string("/images")}) {
      const std::string image = name.starts_with('/') ? name : root + below + "/" + name;
      if (path_exists(image)) return folder_of(image);
    }
  }
  fail(
      "{} lists {}, which does not lie near it\ngive the images with --data, and this file with "
      "--labels",
      path, in_quotes(name));
}

}  // namespace lamina::core
