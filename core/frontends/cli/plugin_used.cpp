// `plugin used`: the kernels that an artifact's plan runs, which are all that a program must link.
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/frontends/cli/plugin.hpp"
#include "core/frontends/commands/arguments.hpp"
#include "core/frontends/commands/console.hpp"

namespace lamina::cli {
namespace {

// The plugin, the operator's domain and type, and the kernel's precision and revision.
using UsedKernel = std::tuple<std::string, std::string, std::string, Precision, int>;

struct Use {
  std::set<DType> dtypes;   // Those of the operands.
  bool only_copies = true;  // It runs no node of the graph, but copies that the schedule added.
};

void add_operand(Use& use, const core::Tensor& tensor, const core::Node& node) {
  use.dtypes.insert(tensor.dtype);
  // Layers compute with plain integers as int64.
  if (!tensor.quantization && tensor.dtype != DType::f32 &&
      !(tensor.is_constant() && node.precision != Precision::f32))
    use.dtypes.insert(DType::i64);
}

std::map<UsedKernel, Use> used_kernels(const core::Artifact& artifact) {
  std::map<UsedKernel, Use> used;
  for (const core::Step& step : artifact.program.steps) {
    const core::Node& node =
        step.is_copy ? artifact.program.copier : artifact.graph.nodes[step.node];
    Use& use =
        used[{node.binding.plugin, node.domain, node.type, node.precision, node.binding.revision}];
    if (step.is_copy) {
      use.dtypes.insert(step.dtype);
      continue;
    }
    use.only_copies = false;
    for (const std::vector<core::TensorId>& operands : {node.reads(), node.outputs}) {
      for (const core::TensorId id : operands) {
        if (id != core::no_tensor) add_operand(use, artifact.graph[id], node);
      }
    }
  }
  return used;
}

int most_axes(const core::Artifact& artifact) {
  int most = 0;
  for (const core::Tensor& tensor : artifact.graph.tensors)
    most = std::max(most, tensor.shape.size());
  return most;
}

void list_used_kernels(const CLI::App& command) {
  const core::Artifact artifact = core::load_artifact(value_of(command, "ARTIFACT"));
  core::Json kernels = core::Json::array();
  std::vector<Row> rows;
  for (const auto& [kernel, use] : used_kernels(artifact)) {
    const auto& [plugin, domain, type, precision, revision] = kernel;
    std::vector<std::string> dtypes;
    for (const DType dtype : use.dtypes) dtypes.emplace_back(name_of(dtype));
    kernels.push_back({{"plugin", plugin},
                       {"domain", domain},
                       {"op", type},
                       {"precision", name_of(precision)},
                       {"revision", revision},
                       {"dtypes", dtypes},
                       {"only_copies", use.only_copies}});
    rows.push_back({plugin, core::Node{.domain = domain, .type = type}.op(), name_of(precision),
                    std::to_string(revision)});
  }
  if (!wants_json(command)) return print_table({"plugin", "operator", "kernel", ">revision"}, rows);
  print_json({{"target", artifact.target_name},
              {"memories", artifact.program.plan.memories.size()},
              {"units", artifact.program.plan.units},
              {"states", artifact.graph.states.size()},
              {"max_rank", most_axes(artifact)},
              {"kernels", kernels}});
}

}  // namespace

void add_plugin_used_command(CLI::App& plugin) {
  CLI::App* command =
      plugin.add_subcommand("used", "Show the plugins and kernels that an artifact runs.");
  command->footer(
      "Example:\n"
      "  lamina plugin used net.lam");
  command->add_option("ARTIFACT", "A .lam file")->required();
  command->callback([command] { list_used_kernels(*command); });
}

}  // namespace lamina::cli
