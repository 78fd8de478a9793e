#include "client/cli/private_mounts.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

#include "client/cli/namespaces.h"

namespace bigdir::cli {
namespace {

bool is_at_or_under(const std::string& path, const std::string& directory) {
  return path == directory || path.starts_with(directory + '/');
}

// Schedulers send these to every process of a job, as a warning or to end it.
void ignore_job_signals() {
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU,
                           SIGTSTP, SIGTTIN, SIGTTOU}) {
    (void)std::signal(signal, SIG_IGN);
  }
}

// Lies under the mount, so that a process that outlives it cannot write to the bare directory.
Status seal_mountpoint(const std::string& mountpoint) {
  if (::mount("bigdir", mountpoint.c_str(), "tmpfs", MS_RDONLY, "mode=555") == 0) return {};
  return Error::from_errno(mountpoint + ": cannot mount");
}

server::Linger linger_for_descendants(const MountOptions& options, int hurry_fd) {
  auto may_stay = [hurry_fd, watch = NamespaceWatch()]() mutable {
    pollfd hurry{.fd = hurry_fd, .events = POLLIN};
    return ::poll(&hurry, 1, 0) <= 0 && watch.has_others();
  };
  return {.quiet = options.linger, .may_stay = may_stay};
}

// Until the kernel has asked, it takes the owner to be root. In a user namespace that does not map
// root, it would refuse every change to the directory.
void fetch_root_owner(const std::string& mountpoint) {
  struct stat status{};
  ::stat(mountpoint.c_str(), &status);
}

// A working directory stays on the filesystem that a new mount covers.
Status reenter_working_directory(const std::string& mountpoint) {
  std::error_code ignored;
  const std::string directory = std::filesystem::current_path(ignored);
  if (!is_at_or_under(directory, mountpoint) || ::chdir(directory.c_str()) == 0) return {};
  return Error::from_errno("cannot enter the working directory in the new mount: " + directory);
}

}  // namespace

Status PrivateMounts::open(std::span<const MountRequest> requests) {
  if (requests.empty()) return {};
  const Namespaces entered = TRY(enter_mount_namespace());
  hurry_ = UniqueFd(::eventfd(0, EFD_CLOEXEC));
  if (!hurry_.valid()) return Error::from_errno("cannot start the server");
  for (const MountRequest& request : requests) TRY(add(request));
  return entered == Namespaces::kMountAndUser ? drop_capabilities() : Status();
}

bool PrivateMounts::close(const Console& console) {
  if (mounts_.empty()) return true;
  if (::isatty(::fileno(console.err)) != 0 && NamespaceWatch().has_others()) {
    console.complain("waiting for processes that the command left; Ctrl-C unmounts now");
  }
  bool all_closed = true;
  for (; !mounts_.empty(); mounts_.pop_back()) {
    Mount& mount = mounts_.back();
    mount.lifeline = UniqueFd();
    const Status closed = await_end(mount.server);
    if (closed.ok()) continue;
    console.complain(closed.error().within(mount.name + ": not known to be stored").message());
    all_closed = false;
  }
  return all_closed;
}

Status PrivateMounts::add(const MountRequest& request) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return Error::from_errno("cannot start the server");
  const UniqueFd stop(ends[0]);
  UniqueFd lifeline(ends[1]);
  std::vector<int> kept{stop.get(), hurry_.get()};
  if (!mounts_.empty()) kept.push_back(mounts_.back().lifeline.get());

  const MountPlan plan = TRY(plan_mount(request));
  const bool is_nested = std::ranges::any_of(mounts_, [&](const Mount& outer) {
    return is_at_or_under(plan.mountpoint, outer.mountpoint);
  });
  const auto on_open = [&]() -> Result<MountEnding> {
    ignore_job_signals();
    // A seal would keep the outer mount busy.
    if (!is_nested) TRY(seal_mountpoint(plan.mountpoint));
    return MountEnding{stop.get(), linger_for_descendants(plan.options, hurry_.get())};
  };
  const auto service = [&](absl::FunctionRef<void()> on_ready) {
    return serve_mount(plan, on_open, on_ready);
  };
  Daemon server = TRY(Daemon::start(service, kept));
  mounts_.push_back({request.mountpoint, plan.mountpoint, std::move(server), std::move(lifeline)});
  fetch_root_owner(plan.mountpoint);
  return reenter_working_directory(plan.mountpoint);
}

Status PrivateMounts::await_end(const Daemon& server) const {
  sigset_t awaited;
  ::sigemptyset(&awaited);
  ::sigaddset(&awaited, SIGCHLD);
  ::sigaddset(&awaited, SIGINT);
  ::pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
  while (true) {
    if (const std::optional<Status> outcome = server.outcome()) return *outcome;
    if (::sigwaitinfo(&awaited, nullptr) == SIGINT) ::eventfd_write(hurry_.get(), 1);
  }
}

}  // namespace bigdir::cli
