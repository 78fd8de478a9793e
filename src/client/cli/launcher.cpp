#include "client/cli/launcher.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>

#include "base/log.h"
#include "base/unique_fd.h"

namespace bigdir::cli {
namespace {

constexpr int kExitNotExecutable = 126;
constexpr int kExitNotFound = 127;

sigset_t every_signal() {
  sigset_t signals;
  ::sigfillset(&signals);
  return signals;
}

std::vector<char*> as_pointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// Our copies would keep a pipe open, a lock held or a mount busy after the command has let go.
void release_inheritance() {
  if (::chdir("/") != 0) log_line(Error::from_errno("cannot leave the directory").message());
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error)) {
    const int fd = parse_number<int>(entry->path().filename().native()).value_or(-1);
    if (fd > STDERR_FILENO && ::fcntl(fd, F_GETFD) == 0) ::close(fd);
  }
  const UniqueFd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) ::dup2(null.get(), stream);
}

// Dies or stops, as `signal` makes a process do by default.
void take_default_action(int signal) {
  sigset_t just_it;
  ::sigemptyset(&just_it);
  ::sigaddset(&just_it, signal);
  (void)std::signal(signal, SIG_DFL);
  (void)std::raise(signal);
  ::pthread_sigmask(SIG_UNBLOCK, &just_it, nullptr);
  ::pthread_sigmask(SIG_BLOCK, &just_it, nullptr);
}

bool is_terminal_stop(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

// A terminal signals a whole process group, but tells only the session's leader that it has hung
// up.
bool came_to_whole_group(const siginfo_t& info) {
  if (info.si_code != SI_KERNEL) return false;
  const int signal = info.si_signo;
  if (signal == SIGHUP || signal == SIGCONT) return ::getsid(0) != ::getpid();
  return signal == SIGINT || signal == SIGQUIT || signal == SIGWINCH || is_terminal_stop(signal);
}

void forward_signal(const siginfo_t& info, pid_t child) {
  if (came_to_whole_group(info) && ::getpgid(child) == ::getpgrp()) return;
  const bool has_sender = info.si_code == SI_USER || info.si_code == SI_QUEUE;
  if (has_sender && info.si_pid == child) return;
  if (info.si_code == SI_QUEUE) {
    ::sigqueue(child, info.si_signo, info.si_value);
  } else if (info.si_signo != SIGCHLD || has_sender) {
    ::kill(child, info.si_signo);
  }
}

int relay_until_end(pid_t child) {
  const sigset_t signals = every_signal();
  int stopped_by = 0;
  bool asked_to_stop = false;
  while (true) {
    siginfo_t info{};
    if (::sigwaitinfo(&signals, &info) < 0) continue;
    forward_signal(info, child);
    if (is_terminal_stop(info.si_signo)) asked_to_stop = true;
    if (info.si_signo == SIGCONT) asked_to_stop = false;

    if (int status = 0; ::waitpid(child, &status, WNOHANG | WUNTRACED | WCONTINUED) == child) {
      if (WIFEXITED(status) || WIFSIGNALED(status)) return status;
      stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
    }
    // Whoever sends SIGSTOP to the command alone will not think of continuing us.
    if (is_terminal_stop(stopped_by) || (stopped_by == SIGSTOP && asked_to_stop)) {
      take_default_action(std::exchange(stopped_by, 0));
    }
  }
}

}  // namespace

// While SIGCHLD is ignored, the kernel discards the status of a child.
Launcher::Launcher() : on_child_(std::signal(SIGCHLD, SIG_DFL)) {
  ::pthread_sigmask(SIG_BLOCK, nullptr, &mask_);
}

Result<int> Launcher::run(const std::vector<std::string>& command,
                          const std::vector<std::string>& environment,
                          const Console& console) const {
  const sigset_t signals = every_signal();
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  const pid_t launcher = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) return Error::from_errno("cannot start " + command[0]);
  if (child == 0) {
    // The only way to pass SIGKILL on.
    ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (::getppid() != launcher) (void)std::raise(SIGKILL);
    execute(command, environment, console);
  }
  release_inheritance();
  return relay_until_end(child);
}

void Launcher::execute(const std::vector<std::string>& command,
                       const std::vector<std::string>& environment, const Console& console) const {
  (void)std::signal(SIGCHLD, on_child_);
  ::pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
  const std::vector<char*> words = as_pointers(command);
  const std::vector<char*> variables = as_pointers(environment);
  ::execvpe(words[0], words.data(), variables.data());
  const Error error(errno);
  console.complain(error.within("cannot run " + command[0]).message());
  (void)std::fflush(console.err);
  ::_exit(error.code() == ENOENT ? kExitNotFound : kExitNotExecutable);
}

int pass_on_ending(int wait_status) {
  if (WIFEXITED(wait_status)) return WEXITSTATUS(wait_status);
  ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);  // Our core would replace the command's.
  take_default_action(WTERMSIG(wait_status));
  return kExitBySignal + WTERMSIG(wait_status);  // A container's first process survives that.
}

}  // namespace bigdir::cli
