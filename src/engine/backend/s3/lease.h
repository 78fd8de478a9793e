#pragma once

#include <atomic>

#include "base/worker.h"
#include "engine/backend/s3/superblock_object.h"

namespace bigdir::s3 {

// The right to replace the superblock. Any thread may call.
//
// Every write of the superblock is conditional on the version before it, and that alone keeps a
// volume safe: once another writer has written, all of ours fail. Time only decides when another
// may try, so a lease that ran out is ours again with the next write that succeeds. An error is
// kFatal only on proof that another has written, or that the superblock is gone.
class Lease {
 public:
  enum class Purpose : uint8_t { kOpen, kCreate };

  Lease(Client& client, std::string volume_name, Duration length, Environment& environment);

  // The first call. EBUSY, naming the holder, unless the last lease has ended. Returns the
  // superblock object that was there, which for kCreate can only be that of an unfinished volume.
  Result<SuperblockObject> acquire(Purpose purpose, Duration patience);
  // From here on a thread renews it whenever nothing else has.
  void start_renewing();
  SuperblockObject object();

  Status write_superblock(std::string_view superblock, uint64_t segment_bytes);
  // Succeeds only if there was no other writer up to this moment.
  Status renew();
  // Renews it if it has run out, as after a pause.
  Status renew_if_lapsed();
  // Soon marks the lease as closing, so that the next writer waits instead of failing.
  void begin_closing();
  // The last call. If this fails, the lease runs out by itself.
  void release();

 private:
  Result<FetchedSuperblock> await_release(Purpose purpose, Duration patience);
  Duration time_left(const FetchedSuperblock& found) const;
  // Waits for earlier writes, and then calls `is_needed`.
  Status store_if(const Deadline& deadline, absl::FunctionRef<bool()> is_needed);
  bool has_lapsed() const;
  Status store(const Deadline& deadline) REQUIRES(write_mutex_);
  // After a refusal. Returns whether `sent` is there; if not, `version_` is ready for another try.
  Result<bool> read_back(const SuperblockObject& sent, const Deadline& deadline)
      REQUIRES(write_mutex_);
  NextRun renew_if_due();

  Client& client_;
  const std::string volume_name_;
  const Duration length_;
  Environment& environment_;

  Mutex mutex_;
  SuperblockObject object_ GUARDED_BY(mutex_);

  // Serialises writes, since each needs the version that the last one made.
  TimedMutex write_mutex_;
  Version version_ GUARDED_BY(write_mutex_);
  uint64_t confirmed_sequence_ GUARDED_BY(write_mutex_) = 0;
  std::optional<Error> lost_ GUARDED_BY(write_mutex_);
  RateLimiter limiter_ GUARDED_BY(write_mutex_);
  ConditionSupport support_ GUARDED_BY(write_mutex_);

  // By both clocks, since uptime stands still while the machine sleeps.
  std::atomic<Duration> renewed_at_{};
  std::atomic<int64_t> renewed_second_ = 0;
  std::atomic<Duration> renewal_due_{};
  std::atomic<bool> closing_ = false;
  std::atomic<bool> is_releasing_ = false;
  Worker renewer_;
};

}  // namespace bigdir::s3
