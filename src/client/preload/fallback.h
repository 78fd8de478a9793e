#pragma once

#include "client/preload/kernel.h"

// Calls that go to the kernel, which must never meet a placeholder. These take the StateLock.
namespace bigdir::preload {

// Realizes what the call may use, and forgets what it makes untrue. Where that must be atomic with
// the call, or fails, there is an outcome.
Outcome prepare_for_kernel(const Call& call);

// Realizes every descriptor, and ends the connections.
enum class Leave : bool { kForNow, kForGood };
void leave_bypass(Leave how);

}  // namespace bigdir::preload
