#include "core/tools/validator/isolation.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <cstring>

#include "core/tools/examples/specimen.hpp"

namespace lamina::core::validator {
namespace {

struct Line {
  char characters[2048];

  void operator=(std::string_view line) {
    characters[line.copy(characters, sizeof characters - 1)] = 0;
  }
  operator std::string() const { return {characters, ::strnlen(characters, sizeof characters)}; }
};

// What the child tells its parent, in shared memory. The child exits after each finding, since the
// plugin may have corrupted it.
struct ChildStatus {
  int check_index;  // The index of the current check, or -1 while the library loads.
  int example;
  int parts;  // How many parts of the current check have begun.
  bool is_in_part;
  int64_t nodes, runs, compared;
  bool is_finished, has_finding;
  Line layer, node, hook, problem, fix, circumstances;
  // The fields of the omissions, each ended by a zero. Pages that stay untouched cost nothing.
  size_t omitted_bytes;
  char omitted[1 << 20];
};

ChildStatus* child_status = nullptr;
unsigned timeout = 0;

// The parts of the current check in which earlier children had findings, counted from 1. Each costs
// a new child, and in a model one fault may show in every node, so their number is limited.
std::vector<int> failed_parts;
constexpr size_t most_failed_parts = 24;

// Whether an earlier child has come this far, and has counted and reported what happens here.
bool is_repeating() { return !failed_parts.empty() && child_status->parts < failed_parts.back(); }

// The registry words a hook's failure as "<node>: plugin <name>, <hook> hook: <problem>".
Fault fault_in(const std::string& message) {
  const size_t end = message.find(" hook: ");
  if (end == std::string::npos) return {child_status->hook, message};
  const size_t begin = message.rfind(' ', end - 1) + 1;
  return {message.substr(begin, end - begin), message.substr(end + std::strlen(" hook: "))};
}

void post(Fault fault) {
  if (fault.fix.empty()) {
    fault.fix = "mend the hook's answer, or decline such nodes in the constructor";
  }
  child_status->hook = fault.hook;
  child_status->problem = fault.problem;
  child_status->fix = fault.fix;
  child_status->has_finding = true;
}

[[noreturn]] void be_child(const std::function<std::vector<Check>()>& plan, int first_check) {
  const rlimit none{};
  ::setrlimit(RLIMIT_CORE, &none);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(STDERR_FILENO, STDOUT_FILENO);  // What a plugin prints is no part of the report.
  std::signal(SIGALRM, SIG_DFL);
  std::vector<Check> checks;
  try {
    enter_hook("identity");
    checks = plan();
    for (child_status->check_index = first_check; child_status->check_index < std::ssize(checks);
         ++child_status->check_index) {
      const Check& current = checks[child_status->check_index];
      child_status->example = current.example;
      child_status->parts = 0;
      enter_node(current.layer, current.node);
      current.run();
      failed_parts.clear();
    }
    child_status->is_finished = true;
  } catch (const Fault& fault) {
    post(fault);
  } catch (const std::exception& error) {
    post(fault_in(error.what()));
  }
  std::fflush(nullptr);
  ::_exit(0);
}

Fault cause_of_death(int status) {
  if (WIFEXITED(status)) {
    return {child_status->hook,
            fmt::format("it ends the process, with status {}", WEXITSTATUS(status)),
            "report a failure by throwing, or with a status and a text"};
  }
  if (WTERMSIG(status) == SIGALRM) {
    return {child_status->hook, fmt::format("it hangs: there was no answer within {} s", timeout),
            "look for a loop that never ends; if the node is merely large, raise --timeout"};
  }
  return {
      child_status->hook, fmt::format("it crashes: {}", ::strsignal(WTERMSIG(status))),
      "replay it under `gdb -ex 'set follow-fork-mode child' --args`; an operand that is absent "
      "or that the dataflow hook does not declare is NULL, as are a fetched input's data"};
}

void collect_omissions(std::vector<Omission>& omissions) {
  std::string_view rest(child_status->omitted,
                        std::min(child_status->omitted_bytes, sizeof child_status->omitted));
  const auto next_field = [&] {
    const std::string_view field = rest.substr(0, rest.find('\0'));
    rest.remove_prefix(std::min(field.size() + 1, rest.size()));
    return std::string(field);
  };
  while (!rest.empty()) omissions.push_back({next_field(), next_field(), next_field()});
}

}  // namespace

bool check_apart(const std::function<void()>& part) {
  const bool is_known = is_repeating();
  const int number = ++child_status->parts;
  if (is_known) return std::ranges::count(failed_parts, number) == 0;
  child_status->is_in_part = true;
  part();
  child_status->is_in_part = false;
  return true;
}

void report_omission(const Omission& omission) {
  if (is_repeating()) return;
  const std::string fields = omission.layer + '\0' + omission.what + '\0' + omission.remedy + '\0';
  size_t& used = child_status->omitted_bytes;
  used += fields.copy(child_status->omitted + used, sizeof child_status->omitted - used);
}

void enter_node(const std::string& layer, const std::string& node) {
  child_status->layer = layer;
  child_status->node = node;
  child_status->circumstances = "";
  if (!layer.empty() && !is_repeating()) ++child_status->nodes;
}

void note_comparison() { ++child_status->compared; }

void forget_example() {
  child_status->example = -1;
  child_status->node = "";
  child_status->circumstances = "";
}

void enter_hook(const char* hook) {
  if (child_status == nullptr) return;
  child_status->hook = hook;
  ::alarm(timeout);
}

void enter_run(const std::string& circumstances) {
  if (child_status == nullptr) return;
  enter_hook("kernel");
  child_status->circumstances = circumstances;
  if (!is_repeating()) ++child_status->runs;
}

CheckReport run_isolated(const std::function<std::vector<Check>()>& plan, int timeout_seconds) {
  void* shared = ::mmap(nullptr, sizeof(ChildStatus), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  check(shared != MAP_FAILED, "out of memory");
  const std::unique_ptr<ChildStatus, void (*)(ChildStatus*)> owner(
      child_status = static_cast<ChildStatus*>(shared),
      [](ChildStatus*) { ::munmap(std::exchange(child_status, nullptr), sizeof(ChildStatus)); });
  timeout = static_cast<unsigned>(timeout_seconds);

  CheckReport report;
  failed_parts.clear();
  for (int next_check = 0; next_check >= 0;) {
    std::memset(static_cast<void*>(child_status), 0, offsetof(ChildStatus, omitted));
    child_status->check_index = child_status->example = -1;
    std::fflush(nullptr);
    const pid_t child = ::fork();
    check(child >= 0, "no child process can be started: {}", std::strerror(errno));
    if (child == 0) be_child(plan, next_check);
    int status = 0;
    while (::waitpid(child, &status, 0) < 0 && errno == EINTR) continue;

    collect_omissions(report.omissions);
    report.compared += child_status->compared;
    report.runs += child_status->runs;
    report.nodes += child_status->nodes;
    if (child_status->is_finished) break;
    // A hang would take its time again in the later parts.
    const bool hangs = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
    if (child_status->check_index != next_check) failed_parts.clear();
    next_check = child_status->check_index;
    if (child_status->is_in_part && !hangs && failed_parts.size() < most_failed_parts) {
      failed_parts.push_back(child_status->parts);
    } else if (next_check >= 0) {
      failed_parts.clear();
      ++next_check;
    }
    if (!child_status->has_finding) post(cause_of_death(status));
    const Finding found{child_status->layer,        child_status->example, child_status->node,
                        child_status->hook,         child_status->problem, child_status->fix,
                        child_status->circumstances};
    // One fault usually shows in most examples of its layer, and is reported only once.
    const auto is_same = [&](const Finding& known) {
      return known.layer == found.layer && known.hook == found.hook && known.fix == found.fix &&
             known.problem.compare(0, 24, found.problem, 0, 24) == 0;
    };
    if (std::none_of(report.findings.begin(), report.findings.end(), is_same)) {
      report.findings.push_back(found);
    }
  }
  return report;
}

}  // namespace lamina::core::validator
