// The text files around a detector: its descriptions, its labels and the names of its classes. Each
// reader refuses nearly all files of the others, so all of them get every input.
#include "core/base/words.hpp"
#include "core/driver/detector_file.hpp"
#include "core/tools/measure/box_labels.hpp"
#include "tests/fuzz/harness.hpp"

void lamina::fuzz::try_input(std::string_view bytes) {
  using namespace core;
  std::vector<std::string> refusals;
  const TaskNotes model{.end_class = 3};
  for (const char* name : {"fuzzed.yaml", "fuzzed.prototxt"}) {
    const std::string path = saved_as(name, bytes);
    collect(refusals, "", [&] { describe_detector(path); });
    collect(refusals, "", [&] { read_class_names(path, model, {}); });
  }
  collect(refusals, "", [&] { parse_yolo_labels(bytes, "fuzzed.txt"); });

  const InputSpec input{"x", DType::f32, {1, 3, 2, 2}};
  const SampleSet samples({input},
                          {{.path = "0.png", .values = Array::zeros(input.dtype, input.shape)}});
  read_coco_labels(saved_as("fuzzed.json", bytes), {samples, model, {}, {}});
}
