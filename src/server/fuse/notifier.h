#pragma once

#include <deque>
#include <string>
#include <thread>

#include "server/fuse/context.h"

namespace bigdir::fuse {

// Tells the kernel what to drop from its caches, and keeps its inodes under their cap.
//
// A notice can wait for a lock that is held for a request, so the loop must keep serving
// until `stop` returns, and notices about names go out from a thread that no handler waits for.
class Notifier final : public FrontCache {
 public:
  Notifier(Context& context, int device);
  ~Notifier() override;

  void drop_attributes(Ino ino) override;
  void drop_contents(Ino ino) override;
  void expire_name(Ino dir, std::string_view name) override;
  void release_name(Ino dir, std::string_view name) override;

  // Returns once every name queued so far has taken effect. Not for handlers of requests.
  void flush_names();
  // Names that are queued after this are never sent.
  void stop();

 private:
  struct QueuedName {
    Ino dir;
    std::string name;
    NameNotice kind;
  };

  void queue(QueuedName name);
  // For a name that the kernel keeps until its lease ends.
  void await_lease(Duration start) REQUIRES(mutex_);
  void send_names();
  void prune();

  Context& context_;
  const int device_;

  Mutex mutex_;
  Condition changed_;
  std::deque<QueuedName> names_ GUARDED_BY(mutex_);
  uint64_t names_queued_ GUARDED_BY(mutex_) = 0;
  uint64_t names_sent_ GUARDED_BY(mutex_) = 0;
  Duration leases_end_ GUARDED_BY(mutex_){};
  bool stopping_ GUARDED_BY(mutex_) = false;

  std::thread name_sender_;
  std::thread pruner_;
};

}  // namespace bigdir::fuse
