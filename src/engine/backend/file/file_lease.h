#pragma once

#include <atomic>
#include <optional>

#include "base/process_id.h"
#include "base/worker.h"
#include "engine/backend/file/disk.h"

namespace bigdir {

// The right to write a volume file, kept in the file itself, since a shared filesystem may keep
// locks on each client. It needs only reads and writes, and compares no clocks. Any thread may
// call.
//
// There are three sectors. A writer puts its name in *owner*. A newcomer writes to *knock*, and the
// writer, which reads all three once a second, replies in *answer*. One that does not reply in time
// is replaced. A writer trusts its last read for a short time only, and its successor waits that
// out before touching anything, so the first begins no write once the second has begun.
class FileLease {
 public:
  FileLease(Disk& disk, std::string volume_name, Environment& environment);
  // Releases it.
  ~FileLease();

  // The first call, with the host's lock held. EBUSY, naming the holder, if that answers in time.
  Status acquire(Duration time_to_answer, Duration patience);
  // From here on a thread answers newcomers.
  void start_renewing();
  // Call just before each change to the file. Fatal once another writer has taken over.
  Status check();
  // Whether the writer before was silent. Its machine may still send writes that it had queued.
  bool has_replaced_rival() const { return has_replaced_rival_; }
  // Tells newcomers to wait.
  void begin_closing() { closing_ = true; }

  // Who last took the lease and has not released it.
  static std::optional<ProcessId> holder(Disk& disk);
  static Error in_use_by(const ProcessId& writer);

 private:
  enum class State : uint8_t { kWriting, kClosing, kReleased };
  struct Sectors;

  // Returns the owner's sector as it is once its writer has left, or has failed to answer.
  Result<Sectors> await_vacancy(Duration time_to_answer, Duration patience);
  // False if another is claiming it at the same moment.
  Result<bool> claim(const Sectors& seen);
  bool may_do_without(const Result<bool>& claimed) const;
  Result<std::string> knock();
  Status renew() REQUIRES(mutex_);
  Status answer(State state) REQUIRES(mutex_);
  Status write(uint64_t offset, std::string_view sector);

  Disk& disk_;
  const std::string volume_name_;
  Environment& environment_;
  const uint64_t id_;
  bool is_held_ = false;
  bool has_replaced_rival_ = false;

  Mutex mutex_;
  std::string unclaimed_owner_ GUARDED_BY(mutex_);  // What a claim could not overwrite.
  std::string answered_knock_ GUARDED_BY(mutex_);
  std::optional<Error> lost_ GUARDED_BY(mutex_);
  std::atomic<Duration> trusted_until_{};
  std::atomic<bool> closing_ = false;
  bool is_up_to_date_ = true;  // The last renewal succeeded.
  Worker renewer_;
};

}  // namespace bigdir
