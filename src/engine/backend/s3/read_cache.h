#pragma once

#include <absl/container/btree_map.h>

#include <list>
#include <span>

#include "base/stats.h"
#include "base/thread_pool.h"
#include "engine/backend/s3/replies.h"
#include "engine/backend/s3/stream_detector.h"
#include "engine/backend/s3/waiting.h"

namespace bigdir::s3 {

// Turns small reads into few ranged GETs, and fetches ahead of readers that move forward. A segment
// never changes and its name is never reused, so nothing here goes stale. Any thread may call.
class ReadCache {
 public:
  // A prefetch has no deadline, since it is tried only once.
  using Fetcher = std::function<Result<Object>(uint64_t serial, ByteRange, const Deadline*)>;

  ReadCache(Fetcher fetch, uint64_t capacity_bytes, uint64_t segment_bytes, size_t threads);

  // ERANGE if the segment ends too soon.
  Status read(VolumeOffset start, std::span<char> into, const Deadline& deadline);
  void evict(VolumeOffset start, uint64_t length);
  // Takes a whole segment that was just written.
  void add(uint64_t serial, std::string bytes);
  void report(Stats& stats);

 private:
  struct Chunk;
  using ChunkRef = std::shared_ptr<Chunk>;
  // A range of one segment. No two overlap.
  struct Chunk {
    enum class State : uint8_t { kQueued, kFetching, kReady, kFailed };

    VolumeOffset start;
    uint64_t length = 0;
    State state = State::kQueued;
    Object object;                               // Constant once it is ready.
    std::string failure;                         // Why it failed.
    uint64_t last_read = 0;                      // Where the last read of it began.
    std::list<ChunkRef>::iterator lru_position;  // Once it is complete.
    Condition completed;

    uint64_t end() const { return start.offset + length; }
    bool is_complete() const { return state == State::kReady || state == State::kFailed; }
    uint64_t memory_bytes() const;
  };

  // Returns the chunk that holds `start`, once it is ready.
  Result<ChunkRef> obtain(VolumeOffset start, uint64_t length, bool is_new_read,
                          const Deadline& deadline);
  void prefetch(const ChunkRef& chunk) EXCLUDES(mutex_);
  Status fill(const ChunkRef& chunk, const Deadline* deadline) EXCLUDES(mutex_);

  ChunkRef chunk_at(VolumeOffset at) const REQUIRES(mutex_);
  std::optional<uint64_t> size_of(uint64_t serial) const REQUIRES(mutex_);
  // What to fetch for a read that missed.
  ChunkRef reserve_around(VolumeOffset start, uint64_t length) REQUIRES(mutex_);
  std::vector<ChunkRef> reserve_ahead(VolumeOffset from, uint64_t window) REQUIRES(mutex_);
  // Adds a queued chunk from `start` up to `end`, or up to the next chunk.
  ChunkRef reserve(VolumeOffset start, uint64_t end) REQUIRES(mutex_);
  void complete(const ChunkRef& chunk, Result<Object> outcome) REQUIRES(mutex_);
  void drop(ChunkRef chunk) REQUIRES(mutex_);

  const Fetcher fetch_;
  const uint64_t capacity_bytes_;
  const uint64_t segment_bytes_;

  Mutex mutex_;
  absl::btree_map<VolumeOffset, ChunkRef> chunks_ GUARDED_BY(mutex_);
  std::list<ChunkRef> lru_ GUARDED_BY(mutex_);  // The least recently used first.
  StreamDetector streams_ GUARDED_BY(mutex_);
  uint64_t bytes_ GUARDED_BY(mutex_) = 0;
  uint64_t pending_bytes_ GUARDED_BY(mutex_) = 0;
  uint64_t reads_ GUARDED_BY(mutex_) = 0;
  uint64_t misses_ GUARDED_BY(mutex_) = 0;
  ThreadPool pool_;
};

}  // namespace bigdir::s3
