#pragma once

#include <absl/functional/function_ref.h>

#include "base/environment.h"
#include "base/mutex.h"
#include "base/result.h"

namespace bigdir {

// Waits on `changed` until `is_done`, which is called under the lock. Fails with kTimedOut, or with
// the error of `check_interrupt`, which a wait shorter than kInterruptPollGap never calls. It goes
// by the real clock, since a test's Environment may stand still.
Status wait_until(Condition& changed, Mutex& mutex, absl::FunctionRef<bool()> is_done,
                  Duration timeout = Duration::max()) REQUIRES(mutex);

}  // namespace bigdir
