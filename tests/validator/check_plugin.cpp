// check_plugin LIBRARY [--layer TYPE] [--example N] [--seed N] [--trials N]
// `lamina plugin check` for those who work on one library, without building the whole command.
#include <cstdio>

#include "core/validator/validator.hpp"

int main(int count, char** words) {
  lamina::core::CheckOptions options{count > 1 ? words[1] : ""};
  for (int i = 2; i + 1 < count; i += 2) {
    const std::string flag = words[i], value = words[i + 1];
    if (flag == "--layer") options.layer = value;
    if (flag == "--example") options.example = std::stoi(value);
    if (flag == "--seed") options.seed = std::stoull(value);
    if (flag == "--trials") options.trials = std::stoi(value);
  }
  const lamina::core::CheckReport report = check_plugin(options);
  std::fputs(to_text(options, report).c_str(), stdout);
  return report.findings.empty() ? 0 : 1;
}
