#include "server/mount/support/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <thread>

#include "base/text.h"

namespace bigdir::test {
namespace {

std::string collected_in(const UniqueFd& file) {
  return read_text_file("/proc/self/fd/" + std::to_string(file.get())).take();
}

}  // namespace

Process::Process(const std::function<int()>& body)
    : out_(::memfd_create("out", MFD_CLOEXEC)), err_(::memfd_create("err", MFD_CLOEXEC)) {
  (void)std::fflush(nullptr);
  pid_ = ::fork();
  CHECK(pid_ >= 0);
  if (pid_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  ::dup2(out_.get(), STDOUT_FILENO);
  ::dup2(err_.get(), STDERR_FILENO);
  // An exception must not unwind into this copy of the test.
  ::_exit([&]() noexcept { return body(); }());
}

Process::Process(const std::string& script)
    : Process([&] {
        ::execlp("bash", "bash", "-euo", "pipefail", "-c", script.c_str(), nullptr);
        return 127;
      }) {}

Process::~Process() {
  signal(SIGKILL);
  eventually([&] { return !running(); }, std::chrono::seconds(5));
}

bool Process::running() {
  int status = 0;
  if (!code_ && ::waitpid(pid_, &status, WNOHANG) == pid_) {
    code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !code_;
}

void Process::signal(int number) {
  if (running()) ::kill(pid_, number);
}

Ran Process::wait(std::chrono::seconds limit) {
  const bool ended = eventually([&] { return !running(); }, limit);
  signal(SIGKILL);
  return {code_.value_or(128 + SIGKILL), collected_in(out_),
          collected_in(err_) + (ended ? "" : "(timed out)")};
}

bool eventually(const std::function<bool()>& condition, std::chrono::seconds limit) {
  using std::chrono::milliseconds;
  const auto start = std::chrono::steady_clock::now();
  while (!condition()) {
    const auto waited = duration_cast<milliseconds>(std::chrono::steady_clock::now() - start);
    if (waited > limit) return false;
    std::this_thread::sleep_for(std::clamp(waited / 32, milliseconds(2), milliseconds(20)));
  }
  return true;
}

}  // namespace bigdir::test
