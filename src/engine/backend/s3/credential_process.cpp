#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <vector>

#include "base/interrupt.h"
#include "base/unique_fd.h"
#include "base/units.h"
#include "engine/backend/s3/credentials.h"
#include "engine/backend/s3/ini.h"

namespace bigdir::s3 {
namespace {

constexpr size_t kMaxOutputBytes = 64 * kKiB;

Result<pid_t> spawn(const std::string& command, int output) {
  std::vector<std::string> words = TRY(split_words(command));
  if (words.empty()) return Error(EINVAL, "it is empty");
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  // The calling thread may have every signal blocked.
  posix_spawnattr_t attributes;
  sigset_t none;
  sigemptyset(&none);
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  pid_t child = 0;
  const int code =
      ::posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (code != 0) return Error(EINVAL, "it cannot be run: " + Error(code).message());
  return child;
}

Result<std::string> read_to_end(int fd) {
  std::string text;
  for (std::array<char, 4096> buffer{}; text.size() <= kMaxOutputBytes;) {
    pollfd wait{fd, POLLIN};
    if (::poll(&wait, 1, kInterruptPollGap.count()) <= 0) {
      TRY(check_interrupt());
      continue;
    }
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd, buffer.data(), buffer.size()));
    if (count < 0) return Error(errno);
    if (count == 0) return text;
    text.append(buffer.data(), count);
  }
  return Error(EINVAL, "it printed too much");
}

// Leaves the child for `waitpid`. It may outlive its output.
Status await_exit(pid_t child) {
  for (siginfo_t ended{};; ::poll(nullptr, 0, 2)) {
    if (::waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid != 0) {
      return {};
    }
    TRY(check_interrupt());
  }
}

Result<std::string> output_of(const std::string& command) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return Error(errno);
  const UniqueFd from_child(ends[0]);
  const pid_t child = TRY(spawn(command, UniqueFd(ends[1]).get()));
  Result<std::string> output = read_to_end(from_child.get());
  if (const Status ended = output.ok() ? await_exit(child) : Status(); !ended.ok()) {
    output = ended.error();
  }
  if (!output.ok()) ::kill(child, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  if (!output.ok() || status == 0) return output;
  return Error(EACCES,
               fmt::format("it failed with status {}",
                           WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)));
}

}  // namespace

Result<Credentials> run_credential_process(const std::string& command, const std::string& origin) {
  const Result<std::string> output = output_of(command);
  Result<Credentials> keys =
      output.ok() ? credentials_in_json(*output, JsonFrom::kProcess, origin) : output.error();
  return keys.ok() ? keys : keys.error().within(origin);
}

}  // namespace bigdir::s3
