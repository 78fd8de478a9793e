#include "server/fuse/cache_invalidator.h"

#include <linux/fuse.h>
#include <sys/uio.h>

#include <algorithm>

#include "base/blocking.h"
#include "base/thread.h"
#include "server/fuse/raw_request.h"

namespace bigdir::fuse {
namespace {

// Notifications are encoded by hand: libfuse 3.14 and the kernel headers of its time lack PRUNE,
// and later releases changed the call that expires an entry.
constexpr int kNotifyPrune = 9;
constexpr uint32_t kExpireOnly = 1;

struct PruneNotification {
  uint32_t count;
  uint32_t padding;
  uint64_t spare;
};

// False if the kernel has nothing cached to invalidate.
template <class Body>
bool notify(int device, int code, Body body, std::span<const std::byte> tail = {}) {
  fuse_out_header header{.error = code};
  header.len = sizeof header + sizeof body + tail.size();
  const std::array<iovec, 3> parts{{{&header, sizeof header},
                                    {&body, sizeof body},
                                    {const_cast<std::byte*>(tail.data()), tail.size()}}};
  return ::writev(device, parts.data(), parts.size()) >= 0;
}

}  // namespace

// The two roots trade numbers, so the filesystem's gets one that the kernel does not know.
uint64_t CacheInvalidator::node_of(Ino ino) const {
  if (ino == root_) return FUSE_ROOT_ID;
  return raw(ino == kRootIno ? root_ : ino);
}

// A negative offset leaves the pages alone.
void CacheInvalidator::notify_inode(Ino ino, int64_t offset, int64_t length) const {
  notify(device_, FUSE_NOTIFY_INVAL_INODE,
         fuse_notify_inval_inode_out{node_of(ino), offset, length});
}

void CacheInvalidator::start(int device, unsigned protocol_minor) {
  device_ = device;
  can_expire_ = protocol_minor >= kFirstProtocolThatExpires;
  running_ = true;
  sender_ = start_thread("bigdir-inval", [this] { send_queued(); });
  if (protocol_minor >= kFirstProtocolThatPrunes) {
    pruner_ = start_thread("bigdir-prune", [this] { prune(); });
  }
}

void CacheInvalidator::stop() {
  if (!running_.exchange(false)) return;
  inodes_.stop();
  {
    const std::unique_lock pages_done(pages_gate_);
    const Lock lock(mutex_);
    changed_.notify_all();
  }
  sender_.join();
  if (pruner_.joinable()) pruner_.join();
}

void CacheInvalidator::on_change(const ChangeEvent& event) {
  for (const Change& change : event.changes) invalidate(change);
}

void CacheInvalidator::invalidate(const Change& change) {
  if (change.kind == Change::Kind::kAttributes) {
    notify_inode(change.ino);
  } else if (change.kind == Change::Kind::kContents && !RawRequest::may_block_pages()) {
    invalidate_pages(change.ino);
  } else if (change.kind == Change::Kind::kEntryStale && !can_expire_) {
    await_expiry(Environment::system().uptime());
  } else {
    enqueue(change);
  }
}

bool CacheInvalidator::invalidate_pages(Ino ino, uint64_t offset, uint64_t length) {
  const std::shared_lock gate(pages_gate_);
  if (!running_) return false;
  const BlockingScope blocking;
  notify_inode(ino, static_cast<int64_t>(offset), static_cast<int64_t>(length));
  return true;
}

void CacheInvalidator::enqueue(const Change& change) {
  const Lock lock(mutex_);
  queue_.push_back({change.kind, change.ino, std::string(change.name)});
  ++queued_;
  changed_.notify_all();
}

void CacheInvalidator::await_expiry(Duration sent_at) {
  const Lock lock(mutex_);
  entries_expired_at_ = std::max(entries_expired_at_, sent_at + kShortEntryLife);
}

void CacheInvalidator::flush() {
  Environment& clock = Environment::system();
  Duration expired_at{};
  {
    const Lock lock(mutex_);
    for (const uint64_t wanted = queued_; sent_ < wanted;) changed_.wait(mutex_);
    expired_at = entries_expired_at_;
  }
  if (const Duration now = clock.uptime(); now < expired_at) clock.sleep(expired_at - now);
}

void CacheInvalidator::send_queued() {
  const Lock lock(mutex_);
  while (running_) {
    if (queue_.empty()) {
      changed_.wait(mutex_);
      continue;
    }
    const std::vector<QueuedChange> batch = std::exchange(queue_, {});
    mutex_.unlock();
    send_batch(batch);
    mutex_.lock();
    sent_ += batch.size();
    changed_.notify_all();
  }
}

void CacheInvalidator::send_batch(std::span<const QueuedChange> batch) {
  Ino changed_dir = kNoIno;
  for (const auto& [kind, ino, name] : batch) {
    if (!running_) return;
    if (kind == Change::Kind::kContents) {
      invalidate_pages(ino);
      continue;
    }
    const fuse_notify_inval_entry_out body{node_of(ino), static_cast<uint32_t>(name.size()),
                                           kind == Change::Kind::kEntryStale ? kExpireOnly : 0};
    if (!notify(device_, FUSE_NOTIFY_INVAL_ENTRY, body,
                std::as_bytes(std::span(name.c_str(), name.size() + 1)))) {
      await_expiry(negative_entries_.sent_at(ino, name));
    }
    // The whole batch has been applied already, so one notification covers a run in one directory.
    if (kind == Change::Kind::kEntry && std::exchange(changed_dir, ino) != ino) {
      notify_inode(ino);
    }
  }
}

void CacheInvalidator::prune() {
  while (true) {
    const std::vector<Ino> victims = inodes_.await_victims();
    if (victims.empty()) return;
    notify(device_, kNotifyPrune, PruneNotification{static_cast<uint32_t>(victims.size())},
           std::as_bytes(std::span(victims)));
  }
}

}  // namespace bigdir::fuse
