#include "client/cli/daemon.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <syslog.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <filesystem>

#include "base/log.h"
#include "base/text.h"
#include "client/cli/console.h"

namespace bigdir::cli {
namespace {

std::atomic<int> stop_event = -1;
std::atomic<bool> was_signalled = false;
std::atomic<bool> is_urgent = false;

void on_stop_signal(int signal) {
  const int saved = errno;
  if (was_signalled.exchange(true) || signal != SIGTERM) is_urgent = true;
  ::eventfd_write(stop_event, 1);
  errno = saved;
}

// The daemon must not keep its caller's pipes open, or its locks held.
// Before Linux 5.9 there is no close_range.
void close_inherited_except(const std::vector<int>& kept) {
  std::vector<int> inherited;
  std::error_code unknown;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unknown)) {
    const int fd = parse_number<int>(entry.path().filename().native()).value_or(0);
    if (fd > STDERR_FILENO && std::ranges::count(kept, fd) == 0) inherited.push_back(fd);
  }
  for (const int fd : inherited) ::close(fd);
}

void leave_terminal() {
  ::setsid();
  ::openlog("bigdir", LOG_PID, LOG_DAEMON);
  set_log_sink([](std::string_view line) {
    ::syslog(LOG_WARNING, "%.*s", static_cast<int>(line.size()), line.data());
  });
  const UniqueFd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(null.get(), stream);
  if (::chdir("/") != 0) log_line(Error::from_errno("cannot leave the directory").message());
}

// Reports to the parent when it is ready, and when it has ended.
[[noreturn]] void be_daemon(Service service, UniqueFd to_parent, std::vector<int> kept) {
  kept.push_back(to_parent.get());
  close_inherited_except(kept);
  const ControlSocket parent(std::move(to_parent));
  bool was_ready = false;
  const Status outcome = service([&] {
    leave_terminal();
    (void)parent.send_status({});
    was_ready = true;
  });
  if (was_ready && !outcome.ok()) log_line(outcome.error().message());
  (void)parent.send_status(outcome);
  ::_exit(outcome.ok() ? kExitSuccess : kExitFailure);
}

}  // namespace

Result<Daemon> Daemon::start(Service service, std::vector<int> kept) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return Error::from_errno("cannot start the server");
  }
  ControlSocket from_child((UniqueFd(ends[0])));
  UniqueFd to_parent(ends[1]);
  const pid_t child = ::fork();
  if (child < 0) return Error::from_errno("cannot start the server");
  if (child == 0) be_daemon(service, std::move(to_parent), std::move(kept));
  to_parent = UniqueFd();

  const Status started = from_child.receive_status();
  if (started.ok()) return Daemon(child, std::move(from_child));
  TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  return started.error();
}

std::optional<Status> Daemon::outcome() const {
  int status = 0;
  if (::waitpid(pid_, &status, WNOHANG) == 0) return std::nullopt;
  if (!WIFSIGNALED(status)) return reports_.receive_status();
  return Status(Error(EIO, "its server died of signal " + std::to_string(WTERMSIG(status))));
}

Result<int> catch_stop_signals() {
  stop_event = ::eventfd(0, EFD_CLOEXEC);
  if (stop_event < 0) return Error::from_errno("cannot watch for signals");
  struct sigaction action{};
  action.sa_handler = on_stop_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) {
    struct sigaction before{};
    ::sigaction(signal, nullptr, &before);
    const bool under_nohup = signal == SIGHUP && before.sa_handler == SIG_IGN;
    if (!under_nohup) ::sigaction(signal, &action, nullptr);
  }
  return stop_event.load();
}

bool must_stop_at_once() { return is_urgent; }

}  // namespace bigdir::cli
