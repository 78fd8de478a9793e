#include "server/bypass/service.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace bigdir::bypass {
namespace {

// Each has a channel, a thread and the paths of its open files. Every change visits them all.
size_t max_sessions(uint64_t memory_bytes) {
  return std::clamp<uint64_t>(memory_bytes / 16 / (sizeof(Channel) + kMaxDataBytes), 8, 256);
}

// Forgetting one costs only another notification.
constexpr size_t kMaxInvalidated = 4096;

InKernel kernel_state(const fuse::Context& context, Ino ino) {
  if (!context.kernel_inodes.contains(ino)) return InKernel::kNothing;
  return context.may_have_dirty_pages(ino) ? InKernel::kPages : InKernel::kInode;
}

}  // namespace

Service::Service(LocalFilesystem& fs, fuse::Context& context)
    : context_(context),
      mount_{.fs = fs,
             .negative_entries = context.invalidator.negative_entries(),
             .in_kernel = [&context](Ino ino) { return kernel_state(context, ino); },
             .is_synchronous = [&context] { return context.dirsync.load(); },
             .is_oversubscribed = fuse::oversubscription_probe(),
             .is_delegating = [&context] { return context.delegations.is_granting(); },
             .expire_other_caches = [this](const Channel& own) { raise_epochs(&own); },
             .invalidate =
                 [&context](const Change& change) { context.invalidator.invalidate(change); },
             .on_loss = [&context](
                            uint64_t bytes,
                            const Error& cause) { context.dirty_pages.note_loss(bytes, cause); }},
      max_sessions_(max_sessions(context.options.memory_bytes)) {}

void Service::start(std::string device) {
  const Lock lock(mutex_);
  mount_.device = std::move(device);
  mount_.root = context_.options.root;
  // With the writeback cache, the kernel owns sizes and times. Only it goes by replaced owners.
  is_open_ = !context_.has_writeback_cache() && !context_.options.replaces_owners();
}

void Service::stop() {
  {
    const Lock lock(mutex_);
    is_open_ = false;
    for (Session& session : sessions_) session.stop();
  }
  while (is_active()) Environment::system().sleep(std::chrono::milliseconds(1));
  Sessions ended;
  const Lock lock(mutex_);
  ended.swap(ended_);
}

Status Service::control(pid_t thread, uint32_t command, std::string_view argument) {
  Hello hello;
  if (command != kHelloCommand || argument.size() != sizeof hello) return Error(ENOTTY);
  std::memcpy(&hello, argument.data(), sizeof hello);
  if (hello.version != kProtocolVersion || hello.thread != thread || thread == 0)
    return Error(EPERM);
  std::unique_ptr<Peer> peer = TRY(Peer::identify(thread));
  Peer::Memory channel = TRY(peer->map_channel(hello.memory));
  return add_session(std::move(peer), std::move(channel));
}

Status Service::add_session(std::unique_ptr<Peer> peer, Peer::Memory channel) {
  Sessions ended;  // Joined after the lock is released.
  const Lock lock(mutex_);
  ended.swap(ended_);
  if (!is_open_) return Error(EPERM);
  if (sessions_.size() == max_sessions_) return Error(EBUSY);
  const auto session =
      sessions_.emplace(sessions_.end(), mount_, std::move(peer), std::move(channel));
  if (active_sessions_++ == 0) {
    const Lock directories(directories_mutex_);
    invalidated_.clear();
  }
  try {
    session->start([this, session] { retire(session); });
  } catch (const std::system_error&) {
    sessions_.erase(session);
    --active_sessions_;
    return Error(EBUSY);
  }
  ++sessions_ever_;
  return {};
}

void Service::retire(Sessions::iterator session) {
  const Lock lock(mutex_);
  ended_.splice(ended_.end(), sessions_, session);
  --active_sessions_;
}

void Service::on_update() {
  if (!is_active()) return;
  mount_.updates.add();
  raise_epochs();
}

void Service::raise_epochs(const Channel* except) {
  if (active_sessions_ <= (except == nullptr ? 0 : 1)) return;
  const SharedLock lock(mutex_);
  for (const Session& session : sessions_) {
    if (&session.channel() != except) ++session.channel().epoch;
  }
}

void Service::on_change(const ChangeEvent& event) {
  if (event.client != Client::kBypass) return context_.invalidator.on_change(event);
  // Such a client changes nothing of the kernel's but the attributes of parent directories. The
  // lock keeps a second client from returning before the notification has been sent.
  const Lock lock(directories_mutex_);
  for (const Change& change : event.changes) {
    if (invalidated_.size() == kMaxInvalidated) invalidated_.clear();
    if (invalidated_.insert(change.ino).second) {
      context_.invalidator.invalidate({Change::Kind::kAttributes, change.ino});
    }
  }
}

void Service::note_directory_read(Ino dir) {
  const Lock lock(directories_mutex_);
  invalidated_.erase(dir);
}

void Service::report(Stats& stats) {
  const Lock lock(mutex_);
  for (Session& session : sessions_) session.collect_counts();
  stats["server.served_requests"] += std::ranges::count_if(sessions_, &Session::has_request);
  stats["bypass.clients"] = sessions_.size();
  stats["bypass.connections"] = sessions_ever_;
  stats["bypass.calls"] = mount_.calls.sum() + mount_.write_behind.posts();
  stats["bypass.posted"] = mount_.write_behind.posts();
  stats["bypass.fallbacks"] = 0;
  for (size_t i = 0; i < kFallbackNames.size(); ++i) {
    const uint64_t count = mount_.fallbacks[i];
    stats["bypass.fallbacks"] += count;
    if (count > 0) stats[fmt::format("bypass.fallbacks.{}", kFallbackNames[i])] = count;
  }
}

}  // namespace bigdir::bypass
