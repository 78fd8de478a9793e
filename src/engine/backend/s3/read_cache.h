#pragma once

#include <absl/container/btree_map.h>

#include <list>
#include <span>

#include "base/stats.h"
#include "base/thread_pool.h"
#include "engine/backend/s3/replies.h"
#include "engine/backend/s3/trails.h"
#include "engine/backend/s3/waiting.h"

namespace bigdir::s3 {

// Turns small reads into few ranged GETs, and fetches ahead of readers that move forward. A segment
// never changes and its name is never reused, so nothing here goes stale. Any thread may call.
class ReadCache {
 public:
  // A guess has no deadline, since it is tried only once.
  using Fetcher = std::function<Result<Object>(uint64_t serial, ByteRange, const Deadline*)>;

  ReadCache(Fetcher fetch, uint64_t capacity_bytes, uint64_t segment_bytes, size_t threads);

  // ERANGE if the segment ends too soon.
  Status read(Spot start, std::span<char> into, const Deadline& deadline);
  void evict(Spot start, uint64_t length);
  // Takes a whole segment that was just written.
  void add(uint64_t serial, std::string bytes);
  void report(Stats& stats);

 private:
  struct Piece;
  using PieceRef = std::shared_ptr<Piece>;
  // A stretch of one segment. No two overlap.
  struct Piece {
    enum class State : uint8_t { kQueued, kComing, kHere, kFailed };

    Spot start;
    uint64_t length = 0;
    State state = State::kQueued;
    Object object;                      // Constant once it is here.
    std::string failure;                // Why it failed.
    uint64_t last_read = 0;             // The offset at which that read began.
    std::list<PieceRef>::iterator age;  // Once it has settled.
    Condition settled;

    uint64_t end() const { return start.offset + length; }
    bool is_settled() const { return state == State::kHere || state == State::kFailed; }
    uint64_t memory_bytes() const;
  };

  // The piece that holds `start`, once it is here.
  Result<PieceRef> obtain(Spot start, uint64_t length, bool is_new_read, const Deadline& deadline);
  void guess(const PieceRef& piece) EXCLUDES(mutex_);
  Status fill(const PieceRef& piece, const Deadline* deadline) EXCLUDES(mutex_);

  PieceRef piece_at(Spot spot) const REQUIRES(mutex_);
  std::optional<uint64_t> size_of(uint64_t serial) const REQUIRES(mutex_);
  // What to fetch for a read that missed.
  PieceRef claim_around(Spot start, uint64_t length) REQUIRES(mutex_);
  std::vector<PieceRef> claim_ahead(Spot from, uint64_t window) REQUIRES(mutex_);
  // A piece from `start` up to `end`, or up to the next piece.
  PieceRef claim(Spot start, uint64_t end) REQUIRES(mutex_);
  void complete(const PieceRef& piece, Result<Object> outcome) REQUIRES(mutex_);
  void drop(PieceRef piece) REQUIRES(mutex_);

  const Fetcher fetch_;
  const uint64_t capacity_bytes_;
  const uint64_t segment_bytes_;

  Mutex mutex_;
  absl::btree_map<Spot, PieceRef> pieces_ GUARDED_BY(mutex_);
  std::list<PieceRef> by_age_ GUARDED_BY(mutex_);  // The least recently used first.
  Trails trails_ GUARDED_BY(mutex_);
  uint64_t bytes_ GUARDED_BY(mutex_) = 0;
  uint64_t coming_bytes_ GUARDED_BY(mutex_) = 0;
  uint64_t reads_ GUARDED_BY(mutex_) = 0;
  uint64_t misses_ GUARDED_BY(mutex_) = 0;
  ThreadPool pool_;
};

}  // namespace bigdir::s3
