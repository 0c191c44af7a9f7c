#include <algorithm>
#include <cctype>
#include <cstring>

#include "core/validator/validator.hpp"

namespace lamina::core {
namespace {

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) || std::strchr("_-+./:=", c);
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

std::string counted(int64_t count, const char* noun) {
  return text(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace

std::string replay_command(const CheckOptions& options, const Finding& finding) {
  std::string command = "lamina plugin check " + shell_word(options.library);
  for (const std::string& path : options.search.paths) {
    command += " --plugin-path " + shell_word(path);
  }
  if (!finding.layer.empty()) command += " --layer " + shell_word(finding.layer);
  if (finding.example >= 0) command += text(" --example ", finding.example);
  if (options.trials != CheckOptions().trials) command += text(" --trials ", options.trials);
  return command + text(" --seed ", options.seed);
}

std::string to_text(const CheckOptions& options, const CheckReport& report) {
  std::string out;
  for (const Finding& finding : report.findings) {
    out += text(finding.layer.empty() ? options.library : finding.layer, ", ", finding.hook,
                " hook: ", finding.problem, "\n");
    const auto add = [&](const char* label, const std::string& line) {
      if (!line.empty()) out += text("  ", label, line, "\n");
    };
    add("node:   ", finding.node);
    add("with:   ", finding.circumstances);
    add("fix:    ", finding.fix);
    add("replay: ", replay_command(options, finding));
  }
  return out +
         text(options.library, ": ",
              report.findings.empty() ? "passed" : counted(std::ssize(report.findings), "finding"),
              " (", counted(report.examples, "node"), ", ", counted(report.runs, "run"), ")\n");
}

}  // namespace lamina::core
