#pragma once

#include <absl/container/flat_hash_set.h>

#include <functional>
#include <memory>
#include <optional>

#include "base/shared_mutex.h"
#include "base/unique_id.h"
#include "engine/btree/node_cache.h"
#include "engine/btree/tree.h"
#include "engine/dirty_pages.h"
#include "engine/memtable.h"
#include "engine/page_cache.h"
#include "engine/superblock.h"
#include "engine/weak_nodes.h"

namespace bigdir {

struct EngineSettings {
  bool read_only = false;
  // The snapshot to open instead of the present state.
  std::string snapshot;
  // Open a damaged volume read-only, as far as it can be read, instead of refusing it.
  bool tolerate_damage = false;
  // Whether a read-only engine moves on to what a writer elsewhere commits.
  bool follow = false;
  // Overrides the stored cap while the volume is open. Zero keeps it.
  uint64_t cap_bytes = 0;
  // What a writer adds to each counter after a crash, to skip values that lost transactions used.
  Counters crash_margins{};

  uint64_t cache_bytes = 64 * kMiB;
  // The most file data that may wait to be written.
  uint64_t dirty_bytes = 32 * kMiB;
  // The most that one memtable holds. There are two during a checkpoint.
  uint64_t memtable_bytes = 16 * kMiB;
  uint64_t node_bytes = 8 * kKiB;
  // How often nodes and the log are stored: once or twice.
  uint64_t metadata_copies = 1;
  Codec node_codec = Codec::kZstd;
  // Extents leave too much of a smaller segment unused.
  uint64_t min_segment_bytes_for_extents = kMiB;
  // Without threads, background work is done only by `run_background_work` and by callers that
  // cannot go on.
  bool threads = true;
};

// The volume's present contents: `active` lies over `frozen`, which lies over the tree.
struct State {
  std::unique_ptr<Memtable> active;
  std::unique_ptr<Memtable> frozen;   // What a running checkpoint is merging, or null.
  std::unique_ptr<DirtyPages> pages;  // Dirtied in the open epoch.
  Checkpoint checkpoint;
  Counters counters{};

  // How often a follower has moved to a newer commit, and the earliest time of its next move.
  uint64_t view = 0;
  Duration steady_until = Duration::max();

  // An epoch is the changes that one commit makes durable.
  uint64_t epoch = 1;
  std::optional<Duration> epoch_began;  // Unless it is still empty.
  uint64_t committing_bytes = 0;        // The pages and log of the commit that is running.
  // The time of the oldest change in the open epoch, and in the one that is being committed.
  std::optional<Time> open_since;
  std::optional<Time> committing_since;
  bool is_closing = false;  // What changes then is housekeeping, which does not set those.
  // A copy that has not been changed can still be updated, so housekeeping waits for a change.
  bool is_unchanged_copy = false;
  // About how much file data the active memtable has deleted.
  uint64_t freed_bytes = 0;
  // Once set, nothing more is written.
  std::optional<Error> failure;

  uint64_t memtable_bytes() const { return active->memory_bytes(); }
  uint64_t open_page_bytes() const { return pages->memory_bytes(); }
  uint64_t dirty_bytes() const { return open_page_bytes() + committing_bytes; }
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
  // The same, from the backend. One whose first copy is damaged joins the `weak_nodes`.
  Result<NodeRef> stored_node(const Pointer& pointer) EXCLUDES(mutex);

  // Calls `read(state)` under the lock, and returns a copy of its result.
  template <class Read>
  auto peek(Read read) EXCLUDES(mutex) {
    const Lock lock(mutex);
    return std::invoke(read, std::as_const(state));
  }

  Backend& backend;
  const EngineSettings settings;
  Environment& environment;
  ChunkPool chunks;
  PageCache page_cache;
  NodeCache cache;
  WeakNodes weak_nodes;
  // If set, a read that has failed calls this. It raises the generation if the tree has moved.
  std::function<void()> find_moved_tree;

  std::atomic<uint64_t> damaged_blocks = 0;  // That were reported, or read from their twins.

  // Unique within the process, so that thread-local hints can name their engine.
  const uint64_t id = unique_id();

  // Never held across I/O or a wait.
  SharedMutex mutex;
  State state GUARDED_BY(mutex);

 private:
  bool is_first_report(const Pointer& pointer) EXCLUDES(mutex);

  // Checksums, and whether it was about two copies.
  absl::flat_hash_set<std::pair<uint64_t, bool>> reported_ GUARDED_BY(mutex);
};

}  // namespace bigdir
