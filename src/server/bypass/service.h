#pragma once

#include <absl/container/flat_hash_set.h>

#include <list>

#include "base/shared_mutex.h"
#include "server/bypass/session.h"
#include "server/fuse/context.h"

namespace bigdir::bypass {

// Serves the programs that run under `bigdir run`, and keeps their caches and the kernel's true to
// each other. It takes the place of the CacheInvalidator as the filesystem's subscriber.
class Service final : public fuse::BypassHooks, public ChangeSubscriber {
 public:
  Service(LocalFilesystem& fs, fuse::Context& context);

  // Until then clients are refused.
  void start(std::string device);
  // Ends every session, and refuses new ones.
  void stop();
  void report(Stats& stats);
  // Hold one while serving the kernel or a verb.
  WriteBehind::Visit visit() { return WriteBehind::Visit(mount_.write_behind); }

  Status control(pid_t thread, uint32_t command, std::string_view argument) override;
  bool is_active() const override { return active_sessions_ > 0; }
  void note_directory_read(Ino dir) override;
  void note_first_pages() override { on_update(); }
  Status take_write_failure(Ino ino) override { return mount_.write_behind.take_failure(ino); }
  std::optional<Result<Attr>> hand_over(Ino dir, std::string_view name, bool creates) override {
    return mount_.handovers.resolve(dir, name, creates);
  }
  std::optional<Attr> made_up_attr(Ino ino) const override {
    return mount_.handovers.made_up_attr(ino);
  }

  void on_change(const ChangeEvent& event) override;
  void on_update() override;
  void flush() override { context_.invalidator.flush(); }

 private:
  using Sessions = std::list<Session>;

  Status add_session(std::unique_ptr<Peer> peer, Peer::Memory channel);
  void retire(Sessions::iterator session);
  // Ends the life of all that the clients have cached.
  void raise_epochs(const Channel* except = nullptr);

  fuse::Context& context_;
  Mount mount_;
  const size_t max_sessions_;
  std::atomic<size_t> active_sessions_ = 0;

  // The directories of which the kernel has had no attributes since it was last told to drop them.
  Mutex directories_mutex_;
  absl::flat_hash_set<Ino> invalidated_ GUARDED_BY(directories_mutex_);

  SharedMutex mutex_;
  bool is_open_ GUARDED_BY(mutex_) = false;
  uint64_t sessions_ever_ GUARDED_BY(mutex_) = 0;
  Sessions sessions_ GUARDED_BY(mutex_);
  Sessions ended_ GUARDED_BY(mutex_);  // Their threads are yet to be joined.
};

}  // namespace bigdir::bypass
