#pragma once

#include <absl/container/flat_hash_set.h>

#include <memory>
#include <optional>

#include "base/shared_mutex.h"
#include "base/unique_id.h"
#include "engine/btree/node_cache.h"
#include "engine/btree/tree.h"
#include "engine/dirty_pages.h"
#include "engine/memtable.h"
#include "engine/settings.h"
#include "engine/superblock.h"

namespace bigdir {

// The volume's present contents: `active` lies over `frozen`, which lies over the tree.
struct State {
  std::unique_ptr<Memtable> active;
  std::unique_ptr<Memtable> frozen;   // What a running checkpoint is merging, or null.
  std::unique_ptr<DirtyPages> pages;  // Dirtied in the open epoch.
  Checkpoint checkpoint;
  Counters counters{};

  // Counts a follower's moves to a newer commit, none of which comes before `steady_until`.
  uint64_t view = 0;
  Duration steady_until = Duration::max();

  // An epoch is the changes that one commit makes durable.
  uint64_t epoch = 1;
  std::optional<Duration> epoch_began;  // Unless it is still empty.
  uint64_t committing_bytes = 0;        // The pages and log of the commit that is running.
  // When the oldest change was made of the open epoch, and of the one that is being committed.
  std::optional<Time> open_since;
  std::optional<Time> committing_since;
  // About how much file data the active memtable has deleted.
  uint64_t freed_bytes = 0;
  // Once set, nothing more is written.
  std::optional<Error> failure;

  uint64_t dirty_bytes() const { return pages->memory_bytes() + committing_bytes; }
};

// What the parts of the engine share.
class EngineContext {
 public:
  EngineContext(Backend& storage, EngineSettings chosen, Environment& world);

  // Turns the volume read-only, since what was stored is no longer known. Returns `error`.
  Error fail(const Error& error) EXCLUDES(mutex);
  Status check_healthy() EXCLUDES(mutex);
  // Logs a block that could not be read, once. Returns the error for the caller.
  Error report_unreadable(const Pointer& pointer, const Error& error) EXCLUDES(mutex);
  // A node of the tree, from the cache or else the backend, without being cached.
  Result<NodeRef> node(const Pointer& pointer) EXCLUDES(mutex);

  Backend& backend;
  const EngineSettings settings;
  Environment& environment;
  ChunkPool chunks;
  NodeCache cache;

  // Tells it from every other that this process has had, for hints that threads keep.
  const uint64_t id = unique_id();

  // Never held across I/O or a wait.
  SharedMutex mutex;
  State state GUARDED_BY(mutex);

 private:
  absl::flat_hash_set<uint64_t> reported_ GUARDED_BY(mutex);
};

}  // namespace bigdir
