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

// Bounds `block_during_exit`: an exec may fail, or an exit handler may join the blocked thread.
constexpr Duration kExitTimeout = std::chrono::seconds(5);

struct Process {
  Mutex mutex;
  absl::flat_hash_set<ClosedAtExit*> registered GUARDED_BY(mutex);
  std::atomic<std::thread::id> exiting_thread;
  std::atomic<Duration> exit_deadline{};
  std::atomic<bool> has_lost_writes = false;
};

std::atomic<uint64_t> fork_count = 0;

Process& process() {
  static NoDestructor<Process> instance;
  return *instance;
}

void reset_in_child() {
  ++fork_count;
  std::construct_at(&process());  // The parent's may be locked, or half changed.
}

void on_quick_exit() {
  close_all_at_exit();
  if (process().has_lost_writes) std::_Exit(EX_IOERR);
}

// Only `on_exit` receives the status. glibc lets it exit again, and still runs the other handlers.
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
  // Initialise these statics now: a fork during their initialisation would deadlock the child.
  process();
  Environment::system();
  ::pthread_atfork(nullptr, nullptr, reset_in_child);
  CHECK(std::atexit(on_normal_exit) == 0 && std::at_quick_exit(on_quick_exit) == 0);
}

}  // namespace

uint64_t fork_generation() { return fork_count.load(std::memory_order_relaxed); }

void ClosedAtExit::register_for_exit() {
  Process& self = process();
  const Lock lock(self.mutex);
  self.registered.insert(this);
}

void ClosedAtExit::unregister() {
  Process& self = process();
  const Lock lock(self.mutex);
  self.registered.erase(this);
}

void close_all_at_exit() {
  Process& self = process();
  const Lock lock(self.mutex);
  self.exiting_thread = std::this_thread::get_id();
  self.exit_deadline = Duration::max();
  for (ClosedAtExit* open : self.registered) open->close_at_exit();
  self.exit_deadline = Environment::system().uptime() + kExitTimeout;
}

void block_during_exit() {
  const Process& self = process();
  Environment& environment = Environment::system();
  while (environment.uptime() < self.exit_deadline.load() &&
         self.exiting_thread != std::this_thread::get_id()) {
    environment.sleep(kExitTimeout / 50);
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
