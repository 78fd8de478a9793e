#pragma once

// Releases the GIL around library calls, and handles Ctrl-C during them.

#include <pybind11/pybind11.h>

#include <cerrno>
#include <filesystem>

#include "base/environment.h"
#include "base/interrupt.h"

namespace bigdir::python {

[[noreturn]] void wait_for_exit();

// Wraps a Python call that may take the GIL. During finalization Python ends a daemon thread there
// by unwinding its stack, and destructors would abort or run without the GIL. This parks it.
template <class Call>
auto unless_finalizing(Call call) {
  try {
    return call();
  } catch (...) {
    wait_for_exit();
  }
}

// Releases the GIL while it exists. On the main thread, Ctrl-C ends the library's long waits with
// EINTR, and sets `interrupted`. The handler is deferred, since it may call the library.
class ReleasedGil {
 public:
  explicit ReleasedGil(bool& interrupted);
  ~ReleasedGil() { take_gil(); }

 private:
  void take_gil();
  Status poll_signal();

  bool& interrupted_;
  Duration next_poll_{};
  PyThreadState* const thread_;
  const InterruptScope scope_;
};

// Calls the handler of SIGINT, and throws what it raises.
void handle_ctrl_c();

// Returns the value of `work`, which runs without the GIL. If Ctrl-C ends it and the handler raises
// nothing, it runs again, as Python's own system calls do.
template <class Work>
auto without_gil(Work work) {
  for (bool interrupted = false;; interrupted = false) {
    try {
      auto value = [&] {
        const ReleasedGil released(interrupted);
        if constexpr (std::is_void_v<decltype(work())>) {
          work();
          return nullptr;
        } else {
          return work();
        }
      }();
      if (interrupted) handle_ctrl_c();
      return value;
    } catch (const std::filesystem::filesystem_error& error) {
      if (interrupted) handle_ctrl_c();
      if (!interrupted || error.code().value() != EINTR) throw;
    }
  }
}

// The last reference to a file or a volume stores what is left, which may take long.
struct DeleteWithoutGil {
  template <class T>
  void operator()(T* object) const {
    bool interrupted = false;
    {
      const ReleasedGil released(interrupted);
      delete object;
    }
    if (interrupted) PyErr_SetInterrupt();
  }
};

}  // namespace bigdir::python
