#pragma once

#include <absl/container/flat_hash_set.h>

#include <atomic>
#include <mutex>

#include "base/interrupt.h"
#include "base/shared_mutex.h"
#include "client/lib/exit.h"
#include "client/lib/locator_cache.h"
#include "client/lib/this_process.h"
#include "fs/source/source.h"
#include "ops/path/paths.h"

namespace bigdir {

// Buffers acknowledged writes that have not reached the volume yet.
class WriteBuffer {
 public:
  // With `is_last`, what cannot be written is dropped, unless the error is EINTR.
  virtual Status drain(bool is_last) = 0;

 protected:
  ~WriteBuffer() = default;
};

// One opening of a volume, by one process. Locks are taken in declaration order, and a
// WriteBuffer's before `appends`.
struct Session {
  Session(OpenedVolume opened, std::optional<uint32_t> umask, uint64_t spare_bytes)
      : fs(std::move(opened.fs)),
        store(opened.store),
        snapshots(opened.snapshots),
        maintenance(opened.maintenance),
        paths(*fs, kRootIno, Caller::checked(), Escape::kStayAtRoot),
        process(std::in_place, fs->traits().read_only ? 0 : umask),
        locators(spare_bytes) {}

  // False in a child of fork, which must not touch anything else here: the locks may be held, and
  // the threads and connections are not its own.
  bool is_own() const { return forks == fork_generation(); }
  // Makes all that was written durable, buffers included.
  Status sync(bool is_last);

  std::unique_ptr<LocalFilesystem> fs;  // Null once it is closed.
  Store& store;                         // These three are parts of `fs`.
  Snapshots& snapshots;
  Maintenance& maintenance;
  const Paths paths;
  std::optional<ThisProcess> process;
  UniqueFd host_file;
  const uint64_t forks = fork_generation();
  LocatorCache locators;
  // Whether the program's last call was a sync that failed, so that it knows of the loss.
  std::atomic<bool> is_failure_reported = false;
  // Counts from 1 the calls that may have given a file set-id bits or capabilities.
  std::atomic<uint64_t> privilege_grants = 1;

  std::timed_mutex closing;
  SharedMutex calls;  // Shared by calls, so that closing waits for them.
  std::timed_mutex buffers_mutex;
  absl::flat_hash_set<WriteBuffer*> buffers;
  std::timed_mutex appends;
};

// For a mutex whose holder may be blocked by a storage outage.
Result<std::unique_lock<std::timed_mutex>> lock_unless_interrupted(std::timed_mutex& mutex);

}  // namespace bigdir
