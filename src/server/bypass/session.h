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
  Channel& channel() const { return *channel_; }
  bool has_request() const { return channel_->requested != channel_->answered; }
  // Adds the client's own counts since the last call to the mount's. Any thread may call.
  void collect_counts();

 private:
  Result<Peer::Directory> directory_at(int fd) override;
  std::optional<std::vector<MountEntry>> new_mount_table() override;

  void serve();
  // False if the session is over.
  bool answer(Executor& executor, uint32_t requested);
  bool is_over() const { return is_stopping_ || channel_->has_ended != 0; }
  bool has_work(const Executor& executor) const {
    return channel_->requested != answered_ || executor.is_behind();
  }
  bool shares_core() const;
  void announce_core();
  // False if none came while there was a core to spare.
  bool poll_for_work(const Executor& executor);
  // False if the session is over.
  bool await_work(Executor& executor);

  Mount& mount_;
  const std::unique_ptr<Peer> peer_;
  const Peer::Memory channel_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<uint64_t> counted_calls_ = 0;
  std::array<std::atomic<uint64_t>, kFallbackNames.size()> counted_fallbacks_{};

  // The thread's own.
  fuse::Spinner spinner_{mount_.is_oversubscribed};
  uint32_t answered_ = 0;
  bool may_poll_ = false;
  uint32_t announced_core_ = Channel::kNoCoreToSpare;
  Duration now_{};
  Duration next_audit_{};
  std::thread thread_;
};

}  // namespace bigdir::bypass
