#include "engine/backend/s3/read_cache.h"

#include <algorithm>

#include "base/blocking.h"
#include "base/units.h"
#include "base/wait.h"
#include "engine/backend/read_hints.h"

namespace bigdir::s3 {
namespace {

constexpr uint64_t kSmallSegmentBytes = 512 * kKiB;
// One stream can keep every fetching thread busy.
constexpr uint64_t kMaxWindowBytes = kRequestsAtOnce * kMaxChunkBytes;

}  // namespace

uint64_t ReadCache::Chunk::memory_bytes() const {
  return 2 * sizeof(Chunk) + (state == State::kFailed ? 0 : length);
}

ReadCache::ReadCache(Fetcher fetch, uint64_t capacity_bytes, uint64_t segment_bytes, size_t threads)
    : fetch_(std::move(fetch)),
      capacity_bytes_(capacity_bytes),
      segment_bytes_(segment_bytes),
      streams_(std::min(capacity_bytes / 8, kMaxWindowBytes)),
      pool_("bigdir-fetch", threads) {}

Status ReadCache::read(VolumeOffset start, std::span<char> into, const Deadline& deadline) {
  for (bool is_new_read = true; !into.empty(); is_new_read = false) {
    const ChunkRef chunk = TRY(obtain(start, into.size(), is_new_read, deadline));
    const std::string& bytes = chunk->object.bytes;
    const uint64_t skip = start.offset - chunk->start.offset;
    if (skip >= bytes.size()) return Error(ERANGE);
    const size_t copied = bytes.copy(into.data(), into.size(), skip);
    // It will not be read again soon, and its memory serves the next fetch.
    if (PlannedReads::is_active() && copied > kSmallSegmentBytes / 2) evict(start, 1);
    start.offset += copied;
    into = into.subspan(copied);
  }
  return {};
}

Result<ReadCache::ChunkRef> ReadCache::obtain(VolumeOffset start, uint64_t length, bool is_new_read,
                                              const Deadline& deadline) {
  for (;; is_new_read = false) {
    std::vector<ChunkRef> prefetches;
    ChunkRef chunk;
    bool is_mine = false;
    {
      const Lock lock(mutex_);
      chunk = chunk_at(start);
      if (chunk && chunk->state == Chunk::State::kFailed) drop(std::exchange(chunk, nullptr));
      if (chunk == nullptr) chunk = reserve_around(start, length);
      // A prefetch that has not begun may be far down the queue, so take it over.
      is_mine = chunk->state == Chunk::State::kQueued;
      if (is_mine) chunk->state = Chunk::State::kFetching;
      if (is_new_read) {
        ++reads_;
        chunk->last_read = start.offset;
      }
      if (is_new_read && !PlannedReads::is_active()) {
        const uint64_t window = streams_.window_after(start, length, [this](uint64_t serial) {
          mutex_.assume_held();
          return size_of(serial);
        });
        if (window > 0) prefetches = reserve_ahead({start.serial, start.offset + length}, window);
      }
      if (chunk->state == Chunk::State::kReady) {
        lru_.splice(lru_.end(), lru_, chunk->lru_position);
        if (prefetches.empty()) return chunk;
      }
    }
    for (const ChunkRef& ahead : prefetches)
      pool_.submit_or_run([this, ahead] { prefetch(ahead); });
    const BlockingScope blocking;
    if (is_mine) TRY(fill(chunk, &deadline));
    const Lock lock(mutex_);
    TRY(wait_until(chunk->completed, mutex_, [&] { return chunk->is_complete(); }));
    if (chunk->state == Chunk::State::kReady) return chunk;
    // Another thread's fetch may have been interrupted, or have had a shorter timeout, so retry.
    TRY(deadline.check(chunk->failure));
  }
}

void ReadCache::prefetch(const ChunkRef& chunk) {
  {
    const Lock lock(mutex_);
    if (chunk->state != Chunk::State::kQueued) return;
    chunk->state = Chunk::State::kFetching;
  }
  (void)fill(chunk, nullptr);
}

Status ReadCache::fill(const ChunkRef& chunk, const Deadline* deadline) {
  Result<Object> fetched =
      fetch_(chunk->start.serial, {chunk->start.offset, chunk->length}, deadline);
  Status outcome = fetched.ok() ? Status() : fetched.error();
  const Lock lock(mutex_);
  complete(chunk, std::move(fetched));
  return outcome;
}

void ReadCache::evict(VolumeOffset start, uint64_t length) {
  const Lock lock(mutex_);
  const ChunkRef first = chunk_at(start);
  std::vector<ChunkRef> evicted;
  for (auto it = chunks_.lower_bound(first ? first->start : start);
       it != chunks_.end() && it->first < VolumeOffset{start.serial, start.offset + length}; ++it) {
    if (it->second->is_complete()) evicted.push_back(it->second);
  }
  for (ChunkRef& chunk : evicted) drop(std::move(chunk));
}

void ReadCache::add(uint64_t serial, std::string bytes) {
  const uint64_t size = bytes.size();
  const Lock lock(mutex_);
  const auto next = chunks_.lower_bound({serial, 0});
  if (size == 0 || (next != chunks_.end() && next->first.serial == serial)) return;
  complete(reserve({serial, 0}, size), Object{std::move(bytes), size});
}

ReadCache::ChunkRef ReadCache::chunk_at(VolumeOffset at) const {
  const auto next = chunks_.upper_bound(at);
  if (next == chunks_.begin()) return nullptr;
  const ChunkRef& chunk = std::prev(next)->second;
  return chunk->start.serial == at.serial && at.offset < chunk->end() ? chunk : nullptr;
}

std::optional<uint64_t> ReadCache::size_of(uint64_t serial) const {
  for (auto it = chunks_.lower_bound({serial, 0}); it != chunks_.end(); ++it) {
    if (it->first.serial != serial) break;
    if (it->second->state == Chunk::State::kReady) return it->second->object.size;
  }
  return std::nullopt;
}

ReadCache::ChunkRef ReadCache::reserve_around(VolumeOffset start, uint64_t length) {
  ++misses_;
  const uint64_t end = start.offset + length;
  uint64_t first = start.offset / kMinChunkBytes * kMinChunkBytes;
  // A tree's root comes last in its segment, so a small tree arrives whole with it.
  if (end <= std::min(kSmallSegmentBytes, capacity_bytes_ / 8) && !size_of(start.serial)) first = 0;
  // The log is read from its end, each block before the one that was read last.
  if (const ChunkRef after = chunk_at({start.serial, end}); after && after->last_read == end) {
    first -= std::min({first, 4 * after->length, kMaxChunkBytes, capacity_bytes_ / 8});
  }
  if (const auto next = chunks_.upper_bound(start); next != chunks_.begin()) {
    const Chunk& before = *std::prev(next)->second;
    if (before.start.serial == start.serial) first = std::max(first, before.end());
  }
  return reserve({start.serial, first}, round_up(end, kMinChunkBytes));
}

std::vector<ReadCache::ChunkRef> ReadCache::reserve_ahead(VolumeOffset from, uint64_t window) {
  const uint64_t chunk_bytes = std::clamp(window / 2, kMinChunkBytes, kMaxChunkBytes);
  std::vector<ChunkRef> reserved;
  for (VolumeOffset at = from; window > 0 && at.serial < from.serial + kMaxGapSegments;
       at = {at.serial + 1, 0}) {
    // The first chunk of a segment tells how long it is, and whether it exists at all.
    const std::optional<uint64_t> known_size = size_of(at.serial);
    const uint64_t size = std::max(known_size.value_or(segment_bytes_), at.offset);
    const uint64_t stretch = std::min(window, size - at.offset);
    const uint64_t end = at.offset + (known_size || at.offset > 0 ? stretch : 1);
    window -= stretch;
    while (at.offset < end) {
      ChunkRef chunk = chunk_at(at);
      if (chunk == nullptr) {
        if (pending_bytes_ >= capacity_bytes_ / 2) return reserved;
        chunk = reserved.emplace_back(reserve(at, std::min(at.offset + chunk_bytes, size)));
      }
      at.offset = chunk->end();
    }
  }
  return reserved;
}

ReadCache::ChunkRef ReadCache::reserve(VolumeOffset start, uint64_t end) {
  const auto next = chunks_.upper_bound(start);
  if (next != chunks_.end() && next->first.serial == start.serial) {
    end = std::min(end, next->first.offset);
  }
  auto chunk = std::make_shared<Chunk>();
  chunk->start = start;
  chunk->length = end - start.offset;
  chunks_.insert(next, {start, chunk});
  pending_bytes_ += chunk->length;
  return chunk;
}

void ReadCache::complete(const ChunkRef& chunk, Result<Object> outcome) {
  pending_bytes_ -= chunk->length;
  // A failed chunk stays too, so that it is not prefetched again.
  chunk->state = outcome.ok() ? Chunk::State::kReady : Chunk::State::kFailed;
  if (outcome.ok()) {
    chunk->object = outcome.take();
    chunk->length = std::max<uint64_t>(chunk->object.bytes.size(), 1);
  } else {
    chunk->failure = outcome.error().message();
  }
  chunk->lru_position = lru_.insert(lru_.end(), chunk);
  bytes_ += chunk->memory_bytes();
  chunk->completed.notify_all();
  while (!lru_.empty() && bytes_ + pending_bytes_ > capacity_bytes_) drop(lru_.front());
}

void ReadCache::drop(ChunkRef chunk) {
  bytes_ -= chunk->memory_bytes();
  lru_.erase(chunk->lru_position);
  chunks_.erase(chunk->start);
}

void ReadCache::report(Stats& stats) {
  const Lock lock(mutex_);
  stats["backend.reads"] = reads_;
  stats["bucket.cache_bytes"] = bytes_ + pending_bytes_;
  stats["bucket.cache_misses"] = misses_;
}

}  // namespace bigdir::s3
