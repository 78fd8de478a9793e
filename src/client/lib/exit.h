#pragma once

#include "base/result.h"

// Handles open volumes when the process forks or exits.

namespace bigdir {

// Incremented in a child of fork, to distinguish inherited objects from its own.
uint64_t fork_generation();

// Something to close if the process ends first, by `exit` or `quick_exit`.
class ClosedAtExit {
 public:
  virtual void close_at_exit() = 0;

 protected:
  ~ClosedAtExit() = default;
  // A child of fork starts with none registered. Unregistering waits for `close_at_exit` to return.
  void register_for_exit();
  void unregister();
};

// Closes every registered object, for a process that is about to end.
void close_all_at_exit();

// While the process is exiting, blocks every other thread. Otherwise one would get EBADF from a
// volume that was closed under it, and the uncaught exception would abort the process.
void block_during_exit();

// For an acknowledged write that is lost, with no caller to return the error to. It is logged, and
// an exit status of 0 becomes EX_IOERR.
void report_loss(const Error& error);
int exit_status_for(int status);

}  // namespace bigdir
