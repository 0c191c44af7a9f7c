#include "core/tools/measure/viewer.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "core/base/paths.hpp"
#include "core/base/words.hpp"
#include "core/io/image_writer.hpp"
#include "core/tools/measure/drawing.hpp"

namespace lamina::core {
namespace {

// "a/cat.jpg" is drawn as cat.png, and "film.mjpeg[7]" as film_7.png. Images of one name, from
// several folders, get a number.
std::vector<std::string> picture_paths(const SampleSet& samples, const std::string& folder) {
  std::vector<std::string> paths;
  std::set<std::string> taken;
  std::map<std::string, int64_t> last_number;
  for (int64_t image = 0; image < samples.images(); ++image) {
    const std::string file = file_name_of(samples.image_name(image));
    const size_t dot = file.rfind('.'), bracket = file.ends_with(']') ? file.rfind('[') : file.npos;
    std::string stem = file.substr(0, std::min(dot, bracket));
    if (bracket != file.npos) stem += "_" + file.substr(bracket + 1, file.size() - bracket - 2);
    std::string name = stem;
    // Some file systems do not tell letter case apart.
    while (!taken.insert(lower_case(name)).second)
      name = fmt::format("{}-{}", stem, ++last_number[stem] + 1);
    paths.push_back(fmt::format("{}{}{}.png", folder, folder.ends_with('/') ? "" : "/", name));
  }
  return paths;
}

}  // namespace

Viewer::Viewer(const Artifact& artifact, const SampleSet& samples, const ViewOptions& options,
               const Feedback& feedback)
    : reader_(artifact), samples_(samples), keeps_detections_(options.keeps_detections) {
  const bool has_findings =
      (reader_.detects() && takes_images(reader_.input())) || reader_.segments();
  check(has_findings || (options.folder.empty() && options.class_names.empty()),
        "there is nothing to draw or name: the first output holds neither detections nor a map of "
        "the image\ncompile a detector with --detector");
  if (!options.class_names.empty())
    names_ = read_class_names(options.class_names, reader_.notes(), feedback);
  if (options.folder.empty()) return;
  make_folder(options.folder);
  paths_ = picture_paths(samples, options.folder);
  for (const std::string& path : paths_) check_writable(path, drawn_picture);
}

std::vector<Array> Viewer::add(std::vector<Array> outputs) {
  const int64_t first = sample_++ * samples_.batch();
  if (!reader_.detects() && paths_.empty()) return outputs;
  for (int64_t image = first; image < std::min(first + samples_.batch(), samples_.images());
       ++image) {
    const std::optional<Image> picture = samples_.picture(image);
    const Findings finding = reader_.read(outputs[0], image - first, FileSize::of(picture));
    if (!paths_.empty()) {
      Image canvas = canvas_for(samples_, image, picture, reader_.input());
      draw_finding(finding, names_, canvas);
      write_file(paths_[image], drawn_picture, encode_png(canvas));
    }
    if (!reader_.detects()) continue;
    outputs[0] = to_rows(finding.detections);
    if (keeps_detections_) listed_.push_back({samples_.image_name(image), finding.detections});
  }
  return outputs;
}

void add_json(const Viewer& viewer, Json& json) {
  const auto detection_json = [&](const Detection& each) {
    Json entry{{"box", each.box}, {"score", each.score}, {"class", each.label}};
    if (viewer.names().contains(each.label)) entry["name"] = viewer.names().at(each.label);
    return entry;
  };
  if (!viewer.listed().empty()) {
    json["images"] = json_array(viewer.listed(), [&](const Viewer::Listed& each) {
      return Json{{"image", each.image},
                  {"detections", json_array(each.detections, detection_json)}};
    });
  }
  if (!viewer.pictures().empty()) json["pictures"] = viewer.pictures();
}

Image canvas_for(const SampleSet& samples, int64_t image, const std::optional<Image>& picture,
                 const InputSpec& input) {
  return to_canvas(picture ? *picture : frame_to_image(input, samples.image_values(image)));
}

}  // namespace lamina::core
