#pragma once

// Leaving the interpreter for the library, and coming back.

#include <pybind11/pybind11.h>

#include <cerrno>
#include <filesystem>

#include "base/environment.h"
#include "base/interrupt.h"

namespace bigdir::python {

[[noreturn]] void wait_for_exit();

// For a call of Python's that may take the GIL. Once the interpreter is finalizing, that ends a
// daemon thread by unwinding its stack, whose destructors would abort, or run without the GIL.
template <class Call>
auto unless_finalizing(Call call) {
  try {
    return call();
  } catch (...) {
    wait_for_exit();
  }
}

// Lets go of the GIL while it exists. On the main thread, Ctrl-C ends the library's long waits with
// EINTR, and sets `heard`. The handler is left for later: it may well call the library itself.
class ReleasedGil {
 public:
  explicit ReleasedGil(bool& heard);
  ~ReleasedGil() { take_gil(); }

 private:
  void take_gil();
  Status listen();

  bool& heard_;
  Duration next_listen_{};
  PyThreadState* const thread_;
  const InterruptScope scope_;
};

// Calls the handler of SIGINT, and throws what it raises.
void handle_ctrl_c();

// Returns the value of `work`, which runs without the GIL. If Ctrl-C ends it and the handler raises
// nothing, it runs again, as Python's own system calls do.
template <class Work>
auto without_gil(Work work) {
  for (bool heard = false;; heard = false) {
    try {
      auto value = [&] {
        const ReleasedGil released(heard);
        if constexpr (std::is_void_v<decltype(work())>) {
          work();
          return nullptr;
        } else {
          return work();
        }
      }();
      if (heard) handle_ctrl_c();
      return value;
    } catch (const std::filesystem::filesystem_error& error) {
      if (heard) handle_ctrl_c();
      if (!heard || error.code().value() != EINTR) throw;
    }
  }
}

// The last reference to a file or a volume stores what is left, which may take long.
struct DeleteWithoutGil {
  template <class T>
  void operator()(T* object) const {
    bool heard = false;
    {
      const ReleasedGil released(heard);
      delete object;
    }
    if (heard) PyErr_SetInterrupt();
  }
};

}  // namespace bigdir::python
