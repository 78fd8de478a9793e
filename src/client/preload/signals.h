#pragma once

#include <ucontext.h>

#include <csignal>
#include <span>

#include "client/preload/kernel.h"

// A system call is atomic for signals, and gives EFAULT for a bad pointer. To be the same, the
// library stands between the kernel and all of the program's handlers.
namespace bigdir::preload {

// Learns how libc returns from a handler, which is the only way that does not trap.
bool find_restorer(std::span<const char> libc_code);
// Takes over SIGSEGV, SIGBUS and SIGSYS, and the handlers that are set already. `on_trap` gets each
// system call that is made from outside libc.
void start_signals(void (*on_trap)(ucontext_t& context));

// In place of the program's calls.
long set_signal_action(const Call& call);
Outcome set_signal_mask(const Call& call);

// Before an exec, which keeps a signal ignored only if the kernel knows that it is.
void show_ignored_signals(bool shown);

// While one exists, this thread's signal handlers wait. They do not nest.
class SignalDeferral {
 public:
  SignalDeferral();
  ~SignalDeferral();
  SignalDeferral(const SignalDeferral&) = delete;
  SignalDeferral& operator=(const SignalDeferral&) = delete;

  // Whether SIGINT or SIGTERM is waiting.
  static bool has_termination();
};

}  // namespace bigdir::preload
