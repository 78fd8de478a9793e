#include "client/lib/exit.h"

#include <absl/container/flat_hash_set.h>
#include <openssl/crypto.h>
#include <pthread.h>
#include <sysexits.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <thread>

#include "base/environment.h"
#include "base/lifetime.h"
#include "base/log.h"
#include "base/mutex.h"

namespace bigdir {
namespace {

// The process may go on after all, if an exec fails, or may be waiting to join the thread.
constexpr Duration kTimeToExit = std::chrono::seconds(5);

struct Process {
  Mutex mutex;
  absl::flat_hash_set<ClosedAtExit*> enrolled GUARDED_BY(mutex);
  std::atomic<std::thread::id> ending_thread;
  std::atomic<Duration> gone_by{};
  std::atomic<bool> has_lost_writes = false;
};

std::atomic<uint64_t> forks_so_far = 0;

Process& process() {
  static NoDestructor<Process> instance;
  return *instance;
}

void begin_as_child() {
  ++forks_so_far;
  std::construct_at(&process());  // The parent's may be locked, or half changed.
}

void on_quick_exit() {
  close_all_at_exit();
  if (process().has_lost_writes) std::_Exit(EX_IOERR);
}

// Only `on_exit` is told the status. glibc lets it exit again, and still runs the other handlers.
void on_normal_exit() {
  close_all_at_exit();
  if (!process().has_lost_writes) return;
  const auto fail = [](int status, void* /*nothing*/) {
    if (status == 0) std::exit(EX_IOERR);
  };
  ::on_exit(fail, nullptr);
}

// Exit handlers run last to first. So these come after the program's own, and after the destructors
// of its globals, all of which may write. They must come before OpenSSL's, which a bucket needs.
[[gnu::constructor]] void hook_into_process() {
  ::OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  // A child would wait for ever for a static that another thread was making at the fork.
  process();
  Environment::system();
  ::pthread_atfork(nullptr, nullptr, begin_as_child);
  CHECK(std::atexit(on_normal_exit) == 0 && std::at_quick_exit(on_quick_exit) == 0);
}

}  // namespace

uint64_t fork_generation() { return forks_so_far.load(std::memory_order_relaxed); }

void ClosedAtExit::enrol() {
  Process& self = process();
  const Lock lock(self.mutex);
  self.enrolled.insert(this);
}

void ClosedAtExit::withdraw() {
  Process& self = process();
  const Lock lock(self.mutex);
  self.enrolled.erase(this);
}

void close_all_at_exit() {
  Process& self = process();
  const Lock lock(self.mutex);
  self.ending_thread = std::this_thread::get_id();
  self.gone_by = Duration::max();
  for (ClosedAtExit* open : self.enrolled) open->close_at_exit();
  self.gone_by = Environment::system().uptime() + kTimeToExit;
}

void stand_aside_for_exit() {
  const Process& self = process();
  Environment& environment = Environment::system();
  while (environment.uptime() < self.gone_by.load() &&
         self.ending_thread != std::this_thread::get_id()) {
    environment.sleep(kTimeToExit / 50);
  }
}

void report_loss(const Error& error) {
  process().has_lost_writes = true;
  log_line("the last changes may not be stored: " + error.message());
}

int exit_status_for(int status) {
  return status == 0 && process().has_lost_writes ? EX_IOERR : status;
}

}  // namespace bigdir
