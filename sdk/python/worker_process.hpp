#pragma once

#include <sys/types.h>

#include <mutex>
#include <string>

namespace lamina::python {

// A Python process that runs worker.py, and answers one request at a time, from any thread. It is
// started at the first request, and again at the next one if it has died.
class WorkerProcess {
 public:
  // `greeting` is the first request that each new process gets.
  explicit WorkerProcess(std::string greeting);
  WorkerProcess(const WorkerProcess&) = delete;
  ~WorkerProcess();

  // Both throw if Python cannot be started, or ends before it has answered.
  std::string answer_to_greeting();
  std::string ask(const std::string& request);

  // False in a child of fork(), which must not use its parent's worker.
  bool belongs_to_this_process() const;

 private:
  void start();
  std::string exchange(const std::string& request);
  std::string stop();

  const std::string greeting_;
  const pid_t owner_;
  std::mutex mutex_;
  std::string interpreter_, first_answer_;
  pid_t process_ = 0;
  int socket_ = -1;
};

}  // namespace lamina::python
