// Prints results as text, for the commands that share them.
#pragma once

#include "core/tools/measure/evaluate.hpp"
#include "core/tools/measure/inspect.hpp"
#include "core/tools/measure/output_statistics.hpp"
#include "core/tools/measure/viewer.hpp"

namespace lamina::cli {

// Prints the inputs and outputs. For an artifact, it adds the target, memory, precisions, exactness
// and accuracy.
void print_summary(const core::Inspection& inspection);
// Prints the table of layers, then the summary, and then advice if the accuracy is not good.
void print_inspection(const core::Inspection& inspection);
void print_memory(const std::vector<core::MemoryUse>& memory);

// `other` names the artifact that the evaluated one was compared with.
void print_evaluation(const core::Evaluation& result, const std::string& other = "");

// Prints each output's shape and range, and for a classifier each sample's best five classes.
void print_outputs(const core::SampleSet& samples,
                   const std::vector<core::OutputStatistics>& outputs);
// Lists each image's detections. The viewer must have kept them.
void print_detections(const core::Viewer& viewer);
// Says which pictures were drawn, if any.
void print_pictures(const core::Viewer& viewer);

}  // namespace lamina::cli
