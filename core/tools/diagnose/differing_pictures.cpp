#include "core/tools/diagnose/differing_pictures.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/words.hpp"
#include "core/io/image_writer.hpp"
#include "core/io/tensors.hpp"
#include "core/tools/measure/drawing.hpp"
#include "core/tools/measure/scores.hpp"
#include "core/tools/measure/viewer.hpp"

namespace lamina::core {
namespace {

constexpr size_t most_pictures = 6;
constexpr int64_t longest_side = 520;

// What one artifact makes of one image.
struct Answer {
  std::optional<Findings> finding;
  std::vector<double> values;  // Its part of the first output, if that has no finding.
};

class Answerer {
 public:
  Answerer(Runner& runner, const std::vector<Source>& inputs)
      : runner_(runner),
        reader_(runner.model().artifact()),
        samples_(input_specs(runner.graph()), inputs) {}

  const FindingReader& reader() const { return reader_; }
  const SampleSet& samples() const { return samples_; }

  Answer answer(int64_t image, FileSize size) {
    const int64_t batch = samples_.batch(), in_batch = image % batch;
    if (image / batch != sample_) output_ = runner_.run(samples_.read(sample_ = image / batch))[0];
    if (reader_.detects() || reader_.has_classes()) return {reader_.read(output_, in_batch, size)};
    const Graph& graph = runner_.graph();
    const std::vector<double> all =
        dequantized(output_, graph[graph.outputs[0].tensor].quantization).to_vector<double>();
    if (output_.shape.empty() || output_.shape[0] != batch) return {.values = all};
    const int64_t each = std::ssize(all) / batch;
    return {.values = {all.begin() + in_batch * each, all.begin() + (in_batch + 1) * each}};
  }

  DifferingPicture::Side show(const Answer& answer, const Image& plain,
                              const ClassNames& names) const {
    Image canvas = to_canvas(plain);
    std::string caption;
    if (answer.finding) {
      draw_finding(*answer.finding, names, canvas);
      if (reader_.detects()) caption = counted(std::ssize(answer.finding->detections), "detection");
    } else if (class_count(output_.shape) == std::ssize(answer.values) && !answer.values.empty()) {
      const int64_t best = top_classes(answer.values, 1)[0];
      caption = fmt::format("class {} ({:.3g})", name_of_class(names, best), answer.values[best]);
    }
    return {encode_jpeg(canvas), caption};
  }

 private:
  Runner& runner_;
  FindingReader reader_;
  SampleSet samples_;
  int64_t sample_ = -1;
  Array output_;
};

struct Difference {
  double size = 0;
  std::string words;
  int64_t image = 0;
};

// Boxes are ranked by the scores of those that disagree, so that a lone faint box does not come
// first.
Difference difference_of(const Answer& ours, const Answer& theirs) {
  if (ours.finding && theirs.finding) {
    const Agreement sums = Agreement::of(*ours.finding, *theirs.finding);
    const bool has_pixels = !ours.finding->classes.empty();
    return {has_pixels ? 1 - sums.share() : sums.total - sums.shared,
            fmt::format("{:.1f}% of the {} agree", 100 * sums.share(),
                        has_pixels ? "pixels" : "boxes")};
  }
  double signal = 0, noise = 0;
  for (size_t i = 0; ours.values.size() == theirs.values.size() && i < ours.values.size(); ++i) {
    signal += theirs.values[i] * theirs.values[i];
    noise += std::pow(ours.values[i] - theirs.values[i], 2);
  }
  return {noise / signal, fmt::format("SNR {:.1f} dB", 10 * std::log10(signal / noise))};
}

Image shrunk(const Image& image) {
  const int64_t longest = std::max(image.height, image.width);
  if (longest <= longest_side) return image;
  const auto side = [&](int64_t own) { return std::max<int64_t>(own * longest_side / longest, 1); };
  return fit_image(image, side(image.height), side(image.width), {});
}

}  // namespace

std::vector<DifferingPicture> find_differing_pictures(Runner& ours, Runner& theirs,
                                                      const std::vector<Source>& inputs,
                                                      const std::string& class_names,
                                                      const Feedback& feedback) {
  Answerer a(ours, inputs), b(theirs, inputs);
  const SampleSet& samples = a.samples();
  const ClassNames names = class_names.empty()
                               ? ClassNames{}
                               : read_class_names(class_names, a.reader().notes(), feedback);
  if (!takes_images(a.reader().input()) || b.samples().images() != samples.images()) return {};

  std::vector<Difference> worst;
  for (int64_t image = 0; image < samples.images(); ++image) {
    const FileSize size = FileSize::of(samples.picture(image));
    const Answer answer = a.answer(image, size);
    // A tensor that merely has the shape of an image is not worth showing.
    if (size.width == 0 && !answer.finding) continue;
    Difference found = difference_of(answer, b.answer(image, size));
    found.image = image;
    if (found.size > 0) worst.push_back(found);
    std::stable_sort(worst.begin(), worst.end(),
                     [](const auto& x, const auto& y) { return x.size > y.size; });
    worst.resize(std::min(worst.size(), most_pictures));
    feedback.progress("comparing pictures", image + 1, samples.images());
  }

  std::vector<DifferingPicture> pictures;
  for (const Difference& each : worst) {
    const std::optional<Image> file = samples.picture(each.image);
    const Image plain = shrunk(canvas_for(samples, each.image, file, a.reader().input()));
    const auto side = [&](Answerer& who) {
      return who.show(who.answer(each.image, FileSize::of(file)), plain, names);
    };
    pictures.push_back({samples.image_name(each.image), each.words, side(a), side(b)});
  }
  return pictures;
}

}  // namespace lamina::core
