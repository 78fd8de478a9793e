#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "base/unique_fd.h"

namespace bigdir::test {

struct Ran {
  int code = 0;  // The exit code, or 128 plus the signal that ended it.
  std::string out;
  std::string err;
};

// A child process whose output is collected. It is killed when this is destroyed or the test dies.
class Process {
 public:
  // Runs `body` in a fork of this process, which must have no other threads.
  explicit Process(const std::function<int()>& body);
  // Runs a bash script that stops at its first failure.
  explicit Process(const std::string& script);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  pid_t pid() const { return pid_; }
  bool running();
  void signal(int number);
  // Returns once it has taken the signal, so that the next cannot merge with it.
  void deliver(int number);
  // False if it is never seen waiting in that system call.
  bool enters_call(long number) const;
  // Kills it if it takes longer than `limit`.
  Ran wait(std::chrono::seconds limit = std::chrono::seconds(120));

 private:
  const UniqueFd out_;
  const UniqueFd err_;
  pid_t pid_ = 0;
  std::optional<int> code_;
};

// Sends SIGSTOP and waits for it to act. Until then, the other threads of a process go on.
void stop_process(pid_t pid);

// Polls `condition` until it holds. False if it never did within `limit`.
bool eventually(const std::function<bool()>& condition,
                std::chrono::seconds limit = std::chrono::seconds(30));

}  // namespace bigdir::test
