#pragma once

#include <thread>

#include "server/bypass/executor.h"
#include "server/fuse/spinner.h"

namespace bigdir::bypass {

// One client's channel, and the thread that serves it.
class Session final : private Executor::Surroundings {
 public:
  Session(Mount& mount, std::unique_ptr<Peer> peer, Peer::Memory channel);
  // Interrupts a request that is waiting.
  ~Session();

  // The thread calls `on_end` last.
  void start(std::function<void()> on_end);
  void stop();
  // Ends the life of all that the client has cached. Any thread may call.
  void raise_epoch() const { ++channel_->epoch; }
  // Adds the client's own counts since the last call to the mount's. Any thread may call.
  void collect_counts();

 private:
  Result<Peer::Directory> directory_at(int fd) override;
  std::optional<std::vector<MountEntry>> new_mount_table() override;

  void serve();
  bool is_over() const { return is_stopping_ || channel_->has_ended != 0; }
  // False if none came while there was a core to spare.
  bool poll_for_request(Executor& executor, uint32_t answered);
  // False if the session is over.
  bool await_request(Executor& executor, uint32_t answered);

  Mount& mount_;
  const std::unique_ptr<Peer> peer_;
  const Peer::Memory channel_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<uint64_t> counted_calls_ = 0;
  std::array<std::atomic<uint64_t>, kFallbackNames.size()> counted_fallbacks_{};

  // The thread's own.
  fuse::Spinner spinner_{mount_.is_oversubscribed};
  uint32_t may_poll_ = 0;
  Duration now_{};
  std::thread thread_;
};

}  // namespace bigdir::bypass
