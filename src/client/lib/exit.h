#pragma once

#include "base/result.h"

// What becomes of open volumes when the process forks or ends.

namespace bigdir {

// Changes in a child of fork. It tells what this process opened from what it inherited.
uint64_t fork_generation();

// Something to close if the process ends first, by `exit` or `quick_exit`.
class ClosedAtExit {
 public:
  virtual void close_at_exit() = 0;

 protected:
  ~ClosedAtExit() = default;
  // A child of fork begins with none enrolled. `withdraw` waits for `close_at_exit` to return.
  void enrol();
  void withdraw();
};

// Closes all that is enrolled, for a process that is about to end.
void close_all_at_exit();

// Holds up every thread but the one that is ending the process. They have done nothing wrong, and
// an exception that one of them does not expect would abort it.
void stand_aside_for_exit();

// For a write that had returned and is now lost, where no caller can be told. It is logged, and an
// exit status of 0 becomes EX_IOERR.
void report_loss(const Error& error);
int exit_status_for(int status);

}  // namespace bigdir
