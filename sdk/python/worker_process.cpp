#include "worker_process.hpp"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "lamina/refusal.hpp"

namespace lamina::python {
namespace {

constexpr int workers_descriptor = 3;  // worker.py has the same number.
constexpr char choosing_python[] = "LAMINA_PYTHON names the interpreter, which needs NumPy";

// worker.py lies beside this library.
std::string worker_script() {
  Dl_info library{};
  ::dladdr(choosing_python, &library);
  const std::string path = library.dli_fname;
  return path.substr(0, path.rfind('/') + 1) + "worker.py";
}

// Repeats send() or recv() until all bytes have moved. Returns false if the other end has gone.
template <class Move, class Byte>
bool move_all(Move move, int socket, Byte* data, size_t size) {
  while (size > 0) {
    const ssize_t moved = move(socket, data, size, MSG_NOSIGNAL);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    data += moved;
    size -= static_cast<size_t>(moved);
  }
  return true;
}

}  // namespace

WorkerProcess::WorkerProcess(std::string greeting)
    : greeting_(std::move(greeting)), owner_(::getpid()) {}

WorkerProcess::~WorkerProcess() {
  if (process_ != 0) stop();
}

bool WorkerProcess::belongs_to_this_process() const { return owner_ == ::getpid(); }

void WorkerProcess::start() {
  const char* chosen = std::getenv("LAMINA_PYTHON");
  interpreter_ = chosen != nullptr && *chosen != '\0' ? chosen : "python3";
  std::string script = worker_script();
  char* const arguments[] = {interpreter_.data(), script.data(), nullptr};
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    throw std::runtime_error(text("no socket can be made: ", std::strerror(errno)));

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, ends[1], workers_descriptor);
  // What a layer prints is no part of a command's result.
  ::posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t process = 0;
  const int failure = ::posix_spawnp(&process, arguments[0], &actions, nullptr, arguments, environ);
  ::posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  if (failure != 0) {
    ::close(ends[0]);
    throw std::runtime_error(
        text(interpreter_, " cannot be started: ", std::strerror(failure), "; ", choosing_python));
  }
  process_ = process;
  socket_ = ends[0];
  try {
    first_answer_ = exchange(greeting_);
  } catch (const std::runtime_error& death) {
    throw std::runtime_error(text(death.what(), "; ", choosing_python));
  }
}

// Ends the process, and returns how it ended.
std::string WorkerProcess::stop() {
  // Closing is not enough, since a child of fork() may hold the socket too.
  ::shutdown(socket_, SHUT_RDWR);
  ::close(std::exchange(socket_, -1));
  int status = 0;
  while (::waitpid(process_, &status, 0) < 0 && errno == EINTR) continue;
  process_ = 0;
  return WIFSIGNALED(status) ? ::strsignal(WTERMSIG(status)) : text("status ", WEXITSTATUS(status));
}

std::string WorkerProcess::exchange(const std::string& request) {
  int64_t size = std::ssize(request);
  char* const size_bytes = reinterpret_cast<char*>(&size);
  if (move_all(::send, socket_, size_bytes, sizeof size) &&
      move_all(::send, socket_, request.data(), request.size()) &&
      move_all(::recv, socket_, size_bytes, sizeof size)) {
    std::string answer;
    try {
      answer.resize(static_cast<size_t>(size));
    } catch (const std::exception&) {
      stop();  // The next request would otherwise get this answer.
      throw;
    }
    if (move_all(::recv, socket_, answer.data(), answer.size())) return answer;
  }
  throw std::runtime_error(text(interpreter_, " ended without an answer (", stop(), ")"));
}

std::string WorkerProcess::answer_to_greeting() {
  const std::lock_guard lock(mutex_);
  if (process_ == 0) start();
  return first_answer_;
}

std::string WorkerProcess::ask(const std::string& request) {
  const std::lock_guard lock(mutex_);
  if (process_ == 0) start();
  return exchange(request);
}

}  // namespace lamina::python
