#include "server/mount/support/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <thread>

#include "base/text.h"

namespace bigdir::test {
namespace {

std::string collected_in(const UniqueFd& file) {
  return read_text_file("/proc/self/fd/" + std::to_string(file.get())).take();
}

std::string proc_path(pid_t pid, const char* name) {
  return "/proc/" + std::to_string(pid) + "/" + name;
}

// Empty if the task has gone.
std::string status_field(const std::string& path, const std::string& name) {
  const Result<std::string> text = read_text_file(path);
  const size_t line = text.ok() ? text->find("\n" + name + ":\t") : std::string::npos;
  if (line == std::string::npos) return {};
  const size_t start = line + name.size() + 3;
  return text->substr(start, text->find('\n', start) - start);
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

void Process::deliver(int number) {
  signal(number);
  CHECK(eventually([&] {
    const std::string pending = status_field(proc_path(pid_, "status"), "ShdPnd");
    return !running() || (std::stoull(pending, nullptr, 16) >> (number - 1) & 1) == 0;
  }));
}

bool Process::enters_call(long number) const {
  return eventually([&] {
    const Result<std::string> call = read_text_file(proc_path(pid_, "syscall"));
    return call.ok() && call->starts_with(std::to_string(number) + " ");
  });
}

Ran Process::wait(std::chrono::seconds limit) {
  const bool ended = eventually([&] { return !running(); }, limit);
  signal(SIGKILL);
  return {code_.value_or(128 + SIGKILL), collected_in(out_),
          collected_in(err_) + (ended ? "" : "(timed out)")};
}

void stop_process(pid_t pid) {
  CHECK(::kill(pid, SIGSTOP) == 0);
  const auto is_stopped = [](const std::filesystem::path& thread) {
    const std::string state = status_field(thread / "status", "State");
    return state.empty() || state.starts_with('T');
  };
  CHECK(eventually([&] {
    return std::ranges::all_of(std::filesystem::directory_iterator(proc_path(pid, "task")),
                               is_stopped);
  }));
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
