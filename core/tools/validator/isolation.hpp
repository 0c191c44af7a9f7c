// Runs checks in a child process, and turns its death into a finding. The child keeps a note of
// what it is doing in shared memory, so the finding can say where it died.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/tools/validator/validator.hpp"

namespace lamina::core::validator {

struct Check {
  std::string layer;
  int example = -1;
  std::string node;
  std::function<void()> run;  // Throws a Fault or an Error for what it finds.
};

// `plan` lists the checks. It is called in the child, and again in a new child whenever a finding
// has ended the last one.
CheckReport run_isolated(const std::function<std::vector<Check>()>& plan, int timeout_seconds);

// Runs a part of a check that the rest does not depend on. After a finding in it, a new child goes
// through the same check again, leaves out the parts up to this one, and goes on. Returns false if
// the part had a finding. Parts may not be nested, and must come in the same order each time.
bool check_apart(const std::function<void()>& part);

// These record what the child is about to do. enter_hook() and enter_run() also restart the
// timeout.
void enter_node(const std::string& layer, const std::string& node);
void enter_hook(const char* hook);
void enter_run(const std::string& circumstances);
// Counts a node that gave the result of the reference.
void note_comparison();
// Call this before reporting a finding that is about all of a layer's examples rather than one.
void forget_example();
// Reports that something was not checked, and how its author can have it checked. The checks go on.
void report_omission(const Omission& omission);

}  // namespace lamina::core::validator
