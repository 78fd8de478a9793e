#pragma once

#include <atomic>

#include "base/worker.h"
#include "engine/backend/s3/conditions.h"
#include "engine/backend/s3/superblock_object.h"

namespace bigdir::s3 {

// The right to replace the superblock. Any thread may call.
//
// Every write of the superblock is conditional on the version before it, and that alone keeps a
// volume safe: once another writer has written, all of ours fail. Time only decides when another
// may try, so a lease that ran out is ours again with the next write that succeeds. Only the proof
// that another has written, or that the superblock is gone, `is_fatal`.
class Lease {
 public:
  enum class Purpose : uint8_t { kOpen, kCreate };

  Lease(Client& client, std::string volume_name, Duration length, Environment& environment);

  // The first call. EBUSY, naming the holder, unless the last lease has ended. Returns the
  // superblock object that was there, which for kCreate can only be that of an unfinished volume.
  Result<SuperblockObject> acquire(Purpose purpose);
  // From here on a thread renews it whenever nothing else has.
  void keep();
  SuperblockObject object();

  Status write_superblock(std::string_view superblock, uint64_t segment_bytes);
  // Succeeds only if there was no other writer up to this moment.
  Status renew();
  // Renews it if it has run out, as after a pause.
  Status renew_if_lapsed();
  // Tells the next writer to wait, unless the end comes first.
  void begin_closing();
  // The last call. If this fails, the lease runs out by itself.
  void release();

 private:
  Result<FetchedSuperblock> await_vacancy(Purpose purpose);
  Duration time_left(const FetchedSuperblock& found) const;
  Status in_turn(const Deadline& deadline, absl::FunctionRef<Status()> work);
  bool has_lapsed() const;
  // These two are called in turn.
  Status store(const Deadline& deadline);
  // After a refusal. Returns whether `sent` is there; if not, `version_` is ready for another try.
  Result<bool> read_back(const SuperblockObject& sent, const Deadline& deadline);
  NextTurn renewal_turn();

  Client& client_;
  const std::string volume_name_;
  const Duration length_;
  Environment& environment_;

  Mutex mutex_;
  SuperblockObject object_ GUARDED_BY(mutex_);

  // Writes take turns, since each needs the version that the last one made. That guards these.
  Turns turns_;
  Version version_;
  uint64_t confirmed_sequence_ = 0;
  std::optional<Error> lost_;
  Pacer pacer_;
  ConditionSupport support_;

  // By both clocks, since uptime stands still while the machine sleeps.
  std::atomic<Duration> renewed_at_{};
  std::atomic<int64_t> renewed_second_ = 0;
  std::atomic<Duration> renewal_due_{};
  std::atomic<bool> closing_ = false;
  std::atomic<bool> is_releasing_ = false;
  Worker renewer_;
};

}  // namespace bigdir::s3
