// An artifact is a compiled model, and a .lam file is its stored form.
//
// It holds the quantized graph, the program that the scheduler made of that graph (program.hpp),
// and the text of the target file. container.hpp describes the file's outer layout, and
// artifact.fbs the FlatBuffer inside it. An artifact holds no code: each node names the plugin and
// the kernel revision that are to run it.
// - Serializing is deterministic, so that builds can be reproduced and compared.
// - A stored file must open in every later release. artifact.fbs says how to add a field, which
//   also needs a line in write.cpp and in reader.hpp.
// - A file is not trusted. deserialize() checks its checksum, sizes and indices (verify.hpp). What
//   depends on the layers is checked when a Model is made (planning/bound_program.hpp).
//
// Constants lie outside the FlatBuffer and are aligned, so that kernels use them where the file was
// read to, without another copy.
#pragma once

#include <map>
#include <string>

#include "core/artifact/program.hpp"
#include "core/base/output_file.hpp"
#include "core/graph/accuracy.hpp"

namespace lamina::core {

struct Artifact {
  // The quantized and fused graph, from which the reference executor runs and the model can be
  // scheduled again.
  Graph graph;
  Program program;
  std::string target_name;
  std::string target_text;           // The target file, for parse_target().
  std::optional<Accuracy> accuracy;  // Only where a model was quantized with samples.
  // The version of each plugin that the layers were compiled with, by the plugin's name. The oldest
  // files have none.
  std::map<std::string, std::string> plugin_versions;
  // Notes that the tool which made the artifact wants to read back later. They never change what a
  // run computes.
  std::map<std::string, std::string> metadata;
};

extern const FileKind artifact_file;

// Returns the bytes of a .lam file. The same artifact always gives the same bytes.
std::string serialize(const Artifact& artifact);
void save_artifact(const Artifact& artifact, const std::string& path);

// The artifact's constants point into `bytes`, which must be aligned to 64. Error messages begin
// with `name`.
Artifact deserialize(const Blob& bytes, const std::string& name);
Artifact load_artifact(const std::string& path);

// Whether the bytes begin as a .lam file does.
bool looks_like_artifact(const Blob& bytes);

}  // namespace lamina::core
