#include "core/base/shell.hpp"
#include "core/base/words.hpp"
#include "core/tools/validator/validator.hpp"

namespace lamina::core {

std::string replay_command(const CheckOptions& options, const Finding& finding) {
  std::string command = "lamina plugin check " + shell_word(options.library);
  for (const std::string& path : options.search.paths) {
    command += " --plugin-path " + shell_word(path);
  }
  if (!options.search.builtin) command += " --no-builtin-plugins";
  if (!options.reference.empty()) command += " --reference " + shell_word(options.reference);
  if (!finding.layer.empty()) command += " --layer " + shell_word(finding.layer);
  if (!options.node.empty()) command += " --node " + shell_word(options.node);
  if (options.model) {
    for (const std::string& word : options.model->arguments) command += " " + shell_word(word);
  }
  if (finding.example >= 0 && options.node.empty())
    command += fmt::format(" --example {}", finding.example);
  if (options.model || options.trials != CheckOptions().trials)
    command += fmt::format(" --trials {}", options.trials);
  return command + fmt::format(" --seed {}", options.seed);
}

std::string to_text(const CheckOptions& options, const CheckReport& report) {
  std::string out;
  if (report.compared > 0)
    out +=
        fmt::format("compared with {}: {}\n", options.reference, counted(report.compared, "node"));
  for (const Finding& finding : report.findings) {
    out += fmt::format("{}, {} hook: {}\n", finding.layer.empty() ? options.library : finding.layer,
                       finding.hook, finding.problem);
    const auto add = [&](const char* label, const std::string& line) {
      if (!line.empty()) out += fmt::format("  {}{}\n", label, line);
    };
    add("node:   ", finding.node);
    add("with:   ", finding.circumstances);
    add("fix:    ", finding.fix);
    add("replay: ", replay_command(options, finding));
  }
  for (const Omission& omission : report.omissions) {
    out +=
        fmt::format("{}: {}\n  to check it: {}\n", omission.layer, omission.what, omission.remedy);
  }
  const bool is_whole = report.omissions.empty();
  const char* verdict = !report.findings.empty() ? "failed"
                        : is_whole               ? "passed"
                                                 : "is not fully checked";
  return out + fmt::format("{} {} (nodes: {}, runs: {}, findings: {}{})\n", options.library,
                           verdict, report.nodes, report.runs, report.findings.size(),
                           is_whole ? "" : fmt::format(", omissions: {}", report.omissions.size()));
}

}  // namespace lamina::core
