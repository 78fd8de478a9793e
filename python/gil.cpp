#include "gil.h"

#include <unistd.h>

#include <csignal>

#include "base/linux_compat.h"

namespace bigdir::python {

void wait_for_exit() {
  for (;;) ::pause();
}

ReleasedGil::ReleasedGil(bool& interrupted)
    : interrupted_(interrupted),
      thread_(PyEval_SaveThread()),
      scope_([this] { return poll_signal(); }) {}

void ReleasedGil::take_gil() {
  unless_finalizing([this] { PyEval_RestoreThread(thread_); });
}

Status ReleasedGil::poll_signal() {
  if (interrupted_) return Error(Error::kInterrupted);
  // The GIL can take milliseconds to get, so a short call never asks.
  const Duration now = Environment::system().uptime();
  if (now < next_poll_) return {};
  const bool is_first = std::exchange(next_poll_, now + kInterruptPollGap) == Duration::zero();
  if (is_first || thread_id() != ::getpid()) return {};

  take_gil();
  interrupted_ = PyOS_InterruptOccurred() != 0;
  PyEval_SaveThread();
  return interrupted_ ? Error(Error::kInterrupted) : Status();
}

void handle_ctrl_c() {
  namespace py = pybind11;
  // PyErr_SetInterrupt would do, but an event loop would then get the signal twice.
  const py::object handler = py::module_::import("signal").attr("getsignal")(SIGINT);
  auto* frame = reinterpret_cast<PyObject*>(PyEval_GetFrame());
  if (PyCallable_Check(handler.ptr()) != 0) {
    handler(SIGINT, py::handle(frame == nullptr ? Py_None : frame));
  }
}

}  // namespace bigdir::python
