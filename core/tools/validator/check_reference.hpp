#pragma once

#include <string>

#include "core/tools/validator/network.hpp"

namespace lamina::core::validator {

// Another plugin, usually a Python file, whose layers say what the library's must compute. No other
// check can tell whether an f32 kernel is the right function, and all others compare with that
// kernel.
class Reference {
 public:
  // Without a path, there is no reference. Throws a Fault if it cannot be loaded.
  Reference(const std::string& path, const PluginSearch& search);

  // The plugins of the search path, behind the reference.
  const Registry& registry() const { return registry_; }

  // Runs a network once with `tested`, and once with the reference's layers for the operators that
  // it has. Throws a Fault if the results differ. Returns false if there is nothing to compare.
  bool compare(const Network& network, const Registry& tested) const;

 private:
  std::string path_;
  Registry registry_;
};

}  // namespace lamina::core::validator
