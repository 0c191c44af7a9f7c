#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/json.hpp"
#include "core/tools/measure/labels.hpp"
#include "core/tools/measure/runner.hpp"

namespace lamina::core {

struct EvalOptions {
  std::vector<Source> data;
  int64_t count = 0;  // How many samples to use. 0 means all.
  // One label for each row of the data. They replace the labels that the data have.
  std::vector<int64_t> labels;
  // A file with those labels, a COCO file, or a folder of YOLO's label files or of masks.
  std::string labels_path;
  std::vector<std::string> masks;  // A segmenter's labels, if each image's file is known.
  std::string class_names;         // A file for read_class_names(). May be empty.
  // This is added to each label, as in 1 where class 0 is the background. If it is not given,
  // labels whose numbering is in doubt are refused.
  std::optional<int64_t> label_offset;
  // Another artifact to compare with. It applies its own preprocessing to the images.
  Runner* against = nullptr;
};

// The accuracy of a model, judged by its first output. Shares are fractions from 0 to 1.
struct Evaluation {
  struct Closeness {
    std::string name;
    double snr_db = 0;  // Infinite where the two are equal.
  };

  struct Figure {
    const char* name;  // As JSON has it.
    double value;
  };
  struct OfClass {
    int64_t label = 0;
    std::string name;
    int64_t count = 0;  // The boxes or pixels that have this label.
    std::vector<Figure> figures;
  };

  int64_t samples = 0;
  bool is_labelled = false;
  std::vector<ClassFolders::Class> classes;  // The class that each folder was taken for.
  // How often the right class is the best, or among the best five. Without labels, the right class
  // is the other artifact's best. Both are absent unless the model is a classifier.
  std::optional<double> top1, top5;
  // These need another artifact.
  std::optional<double> agreement, other_top1;
  std::vector<Closeness> outputs;

  // For a detector or a segmenter with labels: mAP or mIoU, and their relatives.
  std::vector<Figure> figures, other_figures;
  std::vector<OfClass> by_class;
  std::optional<float> score_threshold;  // Set for a detector.
};

Evaluation evaluate(Runner& runner, EvalOptions options, const Feedback& feedback = {});

Json to_json(const Evaluation& evaluation);

}  // namespace lamina::core
