#include "client/cli/daemon.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <syslog.h>

#include <array>
#include <atomic>
#include <csignal>

#include "base/log.h"
#include "client/cli/console.h"
#include "server/control/socket.h"

namespace bigdir::cli {
namespace {

std::atomic<int> stop_event = -1;

void on_stop_signal(int /*signal*/) {
  const int saved = errno;
  ::eventfd_write(stop_event, 1);
  errno = saved;
}

// The daemon must not keep its caller's pipes open, or its locks held.
void close_inherited_except(int kept) {
  ::close_range(STDERR_FILENO + 1, kept - 1, 0);
  ::close_range(kept + 1, ~0U, 0);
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

[[noreturn]] void be_daemon(Service service, UniqueFd to_parent) {
  close_inherited_except(to_parent.get());
  std::optional<ControlSocket> parent(std::move(to_parent));
  const Status outcome = service([&] {
    leave_terminal();
    (void)parent->send_status({});
    parent.reset();
  });
  if (parent) {
    (void)parent->send_status(outcome);
  } else if (!outcome.ok()) {
    log_line(outcome.error().message());
  }
  ::_exit(outcome.ok() ? kExitSuccess : kExitFailure);
}

}  // namespace

Status run_as_daemon(Service service) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return Error::from_errno("cannot start the server");
  }
  const ControlSocket from_child((UniqueFd(ends[0])));
  UniqueFd to_parent(ends[1]);
  const pid_t child = ::fork();
  if (child < 0) return Error::from_errno("cannot start the server");
  if (child == 0) be_daemon(service, std::move(to_parent));
  to_parent = UniqueFd();

  Status outcome = from_child.receive_status();
  if (!outcome.ok()) TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  return outcome;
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

}  // namespace bigdir::cli
