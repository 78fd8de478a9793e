#pragma once

#include <atomic>

#include "engine/backend/file/disk.h"

namespace bigdir {

// What the users of a volume file tell each other by the host's locks, which end with the disk.
// A share may keep them from other machines, so no byte's safety rests on them. Any thread may
// call.
class FileLocks {
 public:
  FileLocks(Disk& disk, Environment& environment) : disk_(disk), environment_(environment) {}

  // The first call. It waits for a holder that is closing. A reader also waits for the commit of
  // the changes so far, and is never refused.
  Status take(OpenMode mode, Duration patience);
  // For a reader that may not have got its pin.
  void remind_writer();

  // These three are Backend's.
  Status pin(uint64_t snapshot, PinMode mode);
  void set_pending(uint64_t epoch, bool is_pending);
  void begin_closing();

 private:
  Status take_use_lock(PinMode mode, Duration patience);
  Error explain_conflict();
  Status join_writer();
  // A host that has no locks shows none.
  std::optional<uint64_t> find(uint64_t first, uint64_t count = 1);

  Disk& disk_;
  Environment& environment_;
  std::atomic<bool> lacks_pin_ = false;
};

}  // namespace bigdir
