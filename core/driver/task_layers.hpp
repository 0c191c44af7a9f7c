// The layers that --detector and --argmax put behind a model, so that it gives the task's own
// results: boxes, or a class for each pixel.
#pragma once

#include "core/driver/options.hpp"
#include "core/importer/detector/detector.hpp"
#include "core/io/task.hpp"

namespace lamina::core {

// What was found of the task before quantization.
struct Task {
  std::optional<detector::Detector> detector;
  TaskNotes notes;
};

// With --detector, ends the imported graph at its heads and recognizes them. Faults go into
// `problems`, except those of the model itself, which resolving it will show.
Graph find_detector(Graph graph, const CompileOptions& options, const Registry& registry,
                    Task& task, std::vector<std::string>& problems);

// With --argmax, makes the first output of the resolved graph its best classes.
void pick_best_classes(Graph& graph, const CompileOptions& options, const Registry& registry,
                       Task& task);

// Attaches the decoder, if there is one. The verdict on the heads becomes that on its output.
Graph finish_task(Graph graph, const Task& task, const Registry& registry,
                  std::optional<Accuracy>& accuracy);

}  // namespace lamina::core
