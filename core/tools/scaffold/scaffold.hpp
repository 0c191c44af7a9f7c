// `lamina plugin new` writes the files of a plugin's project.
//
// A project comes either from a *template*, which is a working plugin in templates/ that is given
// the operator's name, or from a model. In that case a *skeleton* is generated: a layer with the
// operands and attributes that the model's nodes have, in which the places for its author to fill
// in are marked "Decide".
//
// Names come from a model that is not trusted, so they reach the generated code only through
// spelling.hpp. No existing file is ever overwritten.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/registry/registry.hpp"

namespace lamina::core::scaffold {

struct Operator {
  std::string domain, type;
};

// The content of each file, by its name.
using Project = std::map<std::string, std::string>;

std::vector<std::string> template_names();
// The name of the project's folder, library and files, as in "warp_affine" for WarpAffine.
std::string project_name(const Operator& op);

Project project_from_template(const std::string& name, const Operator& op);

// Finds the operator of the model that a name like "Warp" or "com.acme::Warp" means.
Operator find_operator(const Graph& model, const std::string& name, const Registry& registry);

enum class Skeleton { general, pointwise };
// Generates a layer with the operands and attributes of the model's nodes, and with those nodes as
// its examples. `declared` holds what the model's file says of its tensors' types and shapes.
Project project_from_model(Graph model, const std::vector<Tensor>& declared, const Operator& op,
                           Skeleton kind, const Registry& registry);

// Writes nothing if the folder already has one of the files.
void write_project(const Project& project, const std::string& folder);

}  // namespace lamina::core::scaffold
