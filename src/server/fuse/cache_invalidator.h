#pragma once

#include <atomic>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

#include "fs/change_event.h"
#include "server/fuse/kernel_inodes.h"
#include "server/fuse/negative_entries.h"

namespace bigdir::fuse {

// Minor versions of the protocol. docs/internals/fuse.md says what each kernel does.
inline constexpr unsigned kFirstProtocolThatExpires = 38;
inline constexpr unsigned kFirstProtocolThatDropsOverwrittenPages = 39;
inline constexpr unsigned kFirstProtocolThatAwaitsWrites = 44;
inline constexpr unsigned kFirstProtocolThatPrunes = 45;

// Sends every notification that makes the kernel drop something from its caches. It also keeps the
// kernel's inodes under their cap. Any thread may call.
//
// A notification can wait for a kernel lock that a request holds. So requests must be served until
// `stop` returns, and entries are invalidated by a thread that no handler waits for.
class CacheInvalidator final : public ChangeSubscriber {
 public:
  // `root` is the directory that is mounted.
  explicit CacheInvalidator(KernelInodes& inodes, Ino root = kRootIno)
      : inodes_(inodes), root_(root) {}
  ~CacheInvalidator() { stop(); }

  // Call before requests are served.
  void start(int device, unsigned protocol_minor);
  // Waits for the notifications under way. Queued ones are never sent.
  void stop();

  // Attributes are invalidated before these return, and so are contents unless this thread's own
  // request may block them. The rest is queued.
  void on_change(const ChangeEvent& event) override;
  void invalidate(const Change& change);
  // Returns once everything queued so far has taken effect. Not for request handlers.
  void flush() override;

  // Has the kernel write back the dirty pages of a range, and drop all its pages and the
  // attributes. A length of 0 reaches to the end. False after `stop`.
  bool invalidate_pages(Ino ino, uint64_t offset = 0, uint64_t length = 0);
  // Some kernels cannot invalidate these, so `flush` waits for them to expire.
  RecentNegativeEntries& negative_entries() { return negative_entries_; }

 private:
  struct QueuedChange {
    Change::Kind kind;
    Ino ino;
    std::string name;
  };

  uint64_t node_of(Ino ino) const;
  void notify_inode(Ino ino, int64_t offset = -1, int64_t length = 0) const;
  void enqueue(const Change& change);
  void send_queued();
  void send_batch(std::span<const QueuedChange> batch);
  void await_expiry(Duration sent_at);
  void prune();

  KernelInodes& inodes_;
  const Ino root_;
  int device_ = -1;
  bool can_expire_ = false;
  std::atomic<bool> running_ = false;
  std::shared_mutex pages_gate_;  // Guards no data: it makes `stop` wait for `invalidate_pages`.
  RecentNegativeEntries negative_entries_;

  Mutex mutex_;
  Condition changed_;
  std::vector<QueuedChange> queue_ GUARDED_BY(mutex_);
  uint64_t queued_ GUARDED_BY(mutex_) = 0;
  uint64_t sent_ GUARDED_BY(mutex_) = 0;
  Duration entries_expired_at_ GUARDED_BY(mutex_){};

  std::thread sender_;
  std::thread pruner_;
};

}  // namespace bigdir::fuse
