#pragma once

#include <absl/functional/function_ref.h>

#include <functional>
#include <optional>

#include "base/mutex.h"
#include "engine/backend/forwarding_backend.h"

namespace bigdir {

// The backend as commits and checkpoints see it. They hold changes that were accepted, so a call
// that fails is repeated for as long as that takes. It fails only with damage, a fatal error, an
// interrupt, or once a deadline has passed. Any thread may call.
class RetryingBackend final : public ForwardingBackend {
 public:
  // `on_full` is called before each retry for lack of space.
  RetryingBackend(Backend& inner, Environment& environment, std::function<void()> on_full)
      : ForwardingBackend(inner), environment_(environment), on_full_(std::move(on_full)) {}

  // From then on, a call that has failed once is given up. Nothing means never.
  void set_deadline(std::optional<Duration> uptime);
  // Fails if there is an outage, and a caller who has waited since then should stop waiting.
  Status check_wait(Duration since);
  bool in_outage();

  Status write_superblock(std::string_view superblock) override {
    return call([&] { return inner().write_superblock(superblock); });
  }
  Status read(SegmentId segment, uint64_t offset, std::span<char> into) override {
    return call([&] { return inner().read(segment, offset, into); });
  }
  Status write(SegmentId segment, uint64_t offset, std::string_view bytes) override {
    return call([&] { return inner().write(segment, offset, bytes); });
  }
  Status seal(SegmentId segment) override {
    return call([&] { return inner().seal(segment); });
  }
  Status sync() override {
    return call([&] { return inner().sync(); });
  }
  void report(Stats& stats) override;

 private:
  Status call(absl::FunctionRef<Status()> attempt);
  Status retry(absl::FunctionRef<Status()> attempt, Status status);
  Status check_deadline();
  void begin_outage(const Error& cause);
  void end_outage(bool recovered);

  Environment& environment_;
  const std::function<void()> on_full_;

  Mutex mutex_;
  std::optional<Duration> deadline_ GUARDED_BY(mutex_);
  int failing_calls_ GUARDED_BY(mutex_) = 0;
  // These two mean something only while calls are failing.
  Duration outage_began_ GUARDED_BY(mutex_){};
  Error cause_ GUARDED_BY(mutex_){EIO};
};

}  // namespace bigdir
