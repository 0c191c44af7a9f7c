#include <algorithm>
#include <cstdio>
#include <optional>

#include "core/base/files.hpp"
#include "core/frontends/commands/arguments.hpp"
#include "core/frontends/commands/console.hpp"

namespace lamina::cli {
namespace {

// Adds what all commands share. It comes last, so that help lists a command's own options first.
void complete_commands(CLI::App& command) {
  add_common_options(command);
  for (CLI::Option* option : command.get_options()) {
    // Without a text of its own, help would show "REQUIRED" after a positional's name.
    if (option->get_positional()) option->option_text(" ");
  }
  for (CLI::App* subcommand : command.get_subcommands(nullptr)) complete_commands(*subcommand);
}

// An option whose help shows its value as "a|b|c" takes only those words.
void check_choice(const CLI::Option& option) {
  const std::string& choices = option.get_option_text();
  if (choices.find('|') == std::string::npos || choices.find_first_of("[:.") != std::string::npos)
    return;
  for (const std::string& value : option.results()) {
    if (("|" + choices + "|").find("|" + value + "|") == std::string::npos) {
      throw UsageError(
          fmt::format("{} takes {}, not {}", option.get_name(), choices, core::in_quotes(value)));
    }
  }
}

// Runs between the parsing and the callback of the command that was named.
void check_usage(const CLI::App& command) {
  for (const CLI::Option* option : command.get_options()) check_choice(*option);
  for (const CLI::App* chosen : command.get_subcommands()) return check_usage(*chosen);
  if (!command.get_subcommands(nullptr).empty()) {
    print_diagnostic(command.help(command.get_parent() != nullptr ? "lamina" : ""));
    throw UsageError("name one of the commands above");
  }
  thread_count(command);  // A wrong count is a mistake even where no thread is needed.
}

// The last value of the first option that took several, in the command that was named.
std::optional<std::string> end_of_a_list(const CLI::App& app) {
  for (const CLI::App* chosen : app.get_subcommands()) return end_of_a_list(*chosen);
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_allow_extra_args() && option->count() > 1) return option->results().back();
  }
  return std::nullopt;
}

// In `-i x.npy net.lam -o out`, the list of -i takes the artifact too: CLI11 leaves a word for a
// required positional only at the end of the line. So if a positional is missing, the list's last
// word is moved to the end, and the line is parsed again.
void parse(CLI::App& app, int argc, const char* const* argv) {
  try {
    app.parse(argc, argv);
  } catch (const CLI::RequiredError& error) {
    const std::optional<std::string> taken = end_of_a_list(app);
    std::vector<const char*> words(argv, argv + argc);
    const auto word = std::find(words.rbegin(), words.rend(), taken);
    const bool lacks_an_option = std::string_view(error.what()).starts_with('-');
    if (lacks_an_option || word == words.rend() || **std::next(word) == '-') throw;
    std::rotate(words.rbegin(), word, std::next(word));
    app.parse(argc, words.data());
  }
}

int report_error(const std::string& error, int status) {
  print_diagnostic("error: " + error);
  return status;
}

}  // namespace

int dispatch(void (*add_commands)(CLI::App& program), const std::string& footer, int argc,
             const char* const* argv) {
  core::remember_files_read();
  CLI::App program("Compiles neural networks for edge processors, and runs them.", "lamina");
  try {
    program.set_version_flag("--version", "lamina " LAMINA_VERSION);
    program.add_flag_callback(
        "--prefix", [] { throw CLI::CallForVersion(core::installation_root(), 0); },
        "Display the installation's folder and exit");
    program.footer(footer);
    program.parse_complete_callback([&] { check_usage(program); });
    // Subcommands inherit these three settings.
    program.get_formatter()->column_width(36);
    program.option_defaults()->take_last()->disable_flag_override();
    program.require_subcommand(0, 1);
    add_commands(program);
    complete_commands(program);

    int status = 0;
    try {
      parse(program, argc, argv);
    } catch (const CLI::RuntimeError& failure) {  // The command has already printed its result.
      status = failure.get_exit_code();
    }
    core::check(std::fflush(stdout) == 0 && std::ferror(stdout) == 0, "stdout cannot be written");
    return status;
  } catch (const CLI::Success& help_or_version) {
    return program.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    return report_error(
        fmt::format("{}\n  --help lists the options, with an example", error.what()), 2);
  } catch (const UsageError& error) {
    return report_error(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return report_error("out of memory", 1);
  } catch (const std::exception& error) {
    return report_error(error.what(), 1);
  }
}

}  // namespace lamina::cli
