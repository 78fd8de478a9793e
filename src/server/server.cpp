#include "server/server.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>

#include "base/blocking.h"
#include "base/log.h"
#include "server/bypass/service.h"
#include "server/commands.h"
#include "server/control/call_back.h"
#include "server/control/remote_place.h"
#include "server/fuse/connection.h"
#include "server/fuse/dispatcher.h"
#include "server/fuse/request_loop.h"
#include "server/maintenance_commands.h"
#include "server/mountpoint.h"

namespace bigdir::server {
namespace {

// Unlike /tmp, it is rarely a tmpfs.
constexpr const char* kSpillDirectory = "/var/tmp";

// Each verb buffers a few batches of files.
unsigned max_running_verbs(uint64_t memory_bytes) {
  return std::clamp<uint64_t>(memory_bytes / (16 * kMiB), 8, 128);
}

// The kernel's default is 128 KiB. Only root can raise it, so a failure is ignored.
void raise_read_ahead(const std::string& device) {
  const std::string path = fmt::format("/sys/class/bdi/{}/read_ahead_kb", device);
  const UniqueFd setting(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  const std::string kib = std::to_string(fuse::kMaxTransferBytes / kKiB);
  [[maybe_unused]] const ssize_t written = ::write(setting.get(), kib.data(), kib.size());
}

// Removes our mounts, wherever they have been moved or bound, but no mount that covers one.
void remove_mounts(const std::string& device, IfBusy if_busy) {
  const Result<std::vector<MountEntry>> table = read_mount_table();
  if (!table.ok()) return log_line(table.error().message());
  for (const MountEntry& mount : *table) {
    if (mount.device != device) continue;
    const Result<MountedPath> visible = find_mount(mount.mountpoint);
    if (!visible.ok() || visible->mount.id != mount.id) continue;
    const Status removed = unmount(mount.mountpoint, if_busy);
    if (removed.ok() || removed.code() == EBUSY) continue;
    log_line(removed.error().within(mount.mountpoint).message());
  }
}

Status combine_errors(const Status& first, const Status& second) {
  if (first.ok() || second.ok()) return first.ok() ? second : first;
  return Error(first.code(), first.error().message() + "; " + second.error().message());
}

class Server {
 public:
  Server(const FilesystemParts& source, const fuse::Options& options)
      : source_(source),
        spill_file_(kSpillDirectory,
                    source.maintenance != nullptr && source.maintenance->is_encrypted()),
        context_(std::make_unique<fuse::Context>(*source.fs, options)) {
    if (source.local != nullptr) context_->bypass = &bypass_.emplace(*source.local, *context_);
    context_->on_ioctl = [this](const fuse::Ioctl& call) { return call_verb_back(call); };
  }

  Status start(const std::string& mountpoint) {
    connection_ = TRY(fuse::Connection::mount(*context_, mountpoint));
    Status started = connection_->handshake();
    // Without a server, any use of the mount would hang.
    if (!started.ok()) connection_.reset();
    if (started.ok()) started = start_serving(mountpoint);
    set_stage(started.ok() ? Stage::kServing : Stage::kClosing);
    if (!started.ok() && !is_passed()) (void)unmount(mountpoint, IfBusy::kDetach);
    return started;
  }

  void run(int stop_fd, const Linger& linger) {
    while (accept_verb(stop_fd, -1)) {
    }
    stay_while_used(linger);
    set_stage(Stage::kClosing);
    context_->ending = true;
    const bool connected = connection_->connected();
    dispatcher_->set_wait_policy(connected ? fuse::Dispatcher::WaitPolicy::kOnlyDirtyPages
                                           : fuse::Dispatcher::WaitPolicy::kNone);
    control_->drain();
    if (bypass_) bypass_->stop();
    // Once the connection has ended, our device number may be another mount's.
    if (connection_->connected() && !is_passed()) remove_mounts(device_, IfBusy::kDetach);
    // Programs may still have files open or mapped.
    if (connection_->connected()) write_back_all();
  }

  Status close() {
    if (bypass_) bypass_->stop();
    source_.fs->subscribe(nullptr);
    context_->delegations.stop();
    context_->invalidator.stop();
    loop_.reset();
    dispatcher_.reset();
    connection_.reset();
    const Status losses = context_->dirty_pages.losses();
    bypass_.reset();
    context_.reset();
    Status outcome = combine_errors(source_.fs->close(), losses);
    set_stage(Stage::kClosed, outcome);
    control_.reset();
    return outcome;
  }

 private:
  enum class Stage : uint8_t { kStarting, kServing, kClosing, kClosed };

  // What programs under `bigdir run` have posted comes before any other work.
  template <class Work>
  std::invoke_result_t<Work> visit(Work work) {
    if (!bypass_) return work();
    const bypass::WriteBehind::Visit visiting = bypass_->visit();
    return work();
  }

  bool is_passed() const { return context_->options.is_passed; }

  Status start_serving(const std::string& mountpoint) {
    dispatcher_ = std::make_unique<fuse::Dispatcher>(
        connection_->device(), context_->options.memory_bytes, spill_file_, context_->dirty_pages,
        [this](std::span<char> request) { visit([&] { connection_->process(request); }); });
    if (context_->protocol_minor < fuse::kFirstProtocolThatAwaitsWrites) {
      context_->dirty_pages.wait_for_in_flight_writes(
          [this](Ino ino) { return dispatcher_->has_pages_for(ino); });
    }
    context_->invalidator.start(connection_->device(), context_->protocol_minor);
    source_.fs->subscribe(bypass_ ? &*bypass_
                                  : static_cast<ChangeSubscriber*>(&context_->invalidator));
    if (source_.following != nullptr && context_->protocol_minor >= fuse::kFirstProtocolThatExpires)
      context_->delegations.start(*source_.following, [this] { bypass_->on_update(); });
    loop_ = TRY(fuse::RequestLoop::start(connection_->device(), [this](fuse::Buffer request) {
      dispatcher_->dispatch(std::move(request));
    }));
    device_ = is_passed() ? device_of_passed(connection_->device())
                          : TRY(find_bigdir_mount(mountpoint)).mount.device;
    raise_read_ahead(device_);
    if (bypass_) bypass_->start(device_);
    std::vector<ControlCommand> commands =
        filesystem_commands(*context_, source_.snapshots, [this](Stats& stats) {
          dispatcher_->report(stats);
          if (bypass_) bypass_->report(stats);
        });
    std::ranges::move(maintenance_commands(source_), std::back_inserter(commands));
    const auto write_back = [this] {
      if (context_->has_writeback_cache()) write_back_all();
    };
    const fuse::Options& options = context_->options;
    commands.push_back(ops::place_command(source_.local,
                                          {device_, options.root, options.replaces_owners()},
                                          {write_back, [this] { context_->invalidator.flush(); }}));
    commands.back().max_running = max_running_verbs(context_->options.memory_bytes);
    for (ControlCommand& command : commands) {
      command.run = [this, run = std::move(command.run)](const ControlCall& call) {
        return visit([&] { return run(call); });
      };
    }
    commands.push_back({.name = "await-close",
                        .run = [this](const ControlCall& call) { return await_close(call); },
                        .outlives_drain = true});
    UniqueFd listener = TRY(ControlSocket::listen(device_));
    control_ = std::make_unique<ControlServer>(std::move(listener), std::move(commands),
                                               options.allow_other);
    return {};
  }

  Status call_verb_back(const fuse::Ioctl& call) {
    if (call.command != kCallBackCommand) return Error(ENOTTY);
    await_start();
    if (control_ == nullptr) return Error(ECONNREFUSED);
    control_->add_client(TRY(call_back(call.thread, call.user, call.argument)));
    return {};
  }

  // Waits for one to connect. False if the mount has ended, or `stop_fd` is readable.
  bool accept_verb(int stop_fd, int timeout_ms) {
    std::array<pollfd, 3> waits{
        {{loop_->ended_fd(), POLLIN}, {stop_fd, POLLIN}, {control_->listener(), POLLIN}}};
    if (::poll(waits.data(), waits.size(), timeout_ms) > 0 && waits[2].revents != 0) {
      control_->accept();
    }
    return waits[0].revents == 0 && waits[1].revents == 0;
  }

  // Only an attempt to unmount tells whether a program holds the mount.
  void stay_while_used(const Linger& linger) {
    constexpr int kTickMs = 20;
    QuietTimer quiet(linger.quiet);
    while (connection_->connected() && linger.may_stay() && accept_verb(-1, kTickMs)) {
      Stats stats;
      context_->latencies.report(stats);
      if (bypass_) bypass_->report(stats);
      if (!quiet.expired(count_uses(stats) + stats["bypass.calls"])) continue;
      if (is_passed()) return;  // It is not ours to unmount.
      remove_mounts(device_, IfBusy::kFail);
    }
  }

  void write_back_all() { context_->dirty_pages.write_back_all(context_->kernel_inodes); }

  void set_stage(Stage stage, const Status& outcome = {}) {
    const Lock lock(mutex_);
    stage_ = stage;
    outcome_ = outcome;
    stage_changed_.notify_all();
  }

  // The mount shows, and serves requests, a moment before it can take verbs.
  void await_start() {
    const BlockingScope blocking;
    const Lock lock(mutex_);
    while (stage_ == Stage::kStarting) stage_changed_.wait(mutex_);
  }

  Status await_close(const ControlCall& call) {
    // A mount namespace that is being torn down keeps the filesystem for a moment.
    constexpr std::chrono::seconds kGrace{1};
    const Lock lock(mutex_);
    while (stage_ != Stage::kClosed) {
      const bool timed_out = !stage_changed_.wait_for(mutex_, kGrace);
      if (timed_out && stage_ == Stage::kServing && connection_->connected()) {
        return call.output({"still-mounted"});
      }
    }
    return outcome_;
  }

  const FilesystemParts& source_;
  fuse::SpillFile spill_file_;  // Made before mounting, so that it cannot lie in this mount.
  std::string device_;

  Mutex mutex_;
  Condition stage_changed_;
  Stage stage_ GUARDED_BY(mutex_) = Stage::kStarting;
  Status outcome_ GUARDED_BY(mutex_);

  // Each needs those above it.
  std::unique_ptr<fuse::Context> context_;
  std::optional<bypass::Service> bypass_;
  std::unique_ptr<fuse::Connection> connection_;
  std::unique_ptr<fuse::Dispatcher> dispatcher_;
  std::unique_ptr<fuse::RequestLoop> loop_;
  std::unique_ptr<ControlServer> control_;
};

}  // namespace

Status serve(const FilesystemParts& source, const std::string& mountpoint,
             const fuse::Options& options, int stop_fd, absl::FunctionRef<void()> on_ready,
             const Linger& linger) {
  Server server(source, options);
  if (const Status started = server.start(mountpoint); !started.ok()) {
    (void)server.close();
    return started.error().within(mountpoint);
  }
  on_ready();
  server.run(stop_fd, linger);
  return server.close();
}

}  // namespace bigdir::server
