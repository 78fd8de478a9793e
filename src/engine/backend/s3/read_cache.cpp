#include "engine/backend/s3/read_cache.h"

#include <algorithm>

#include "base/blocking.h"
#include "base/units.h"
#include "base/wait.h"

namespace bigdir::s3 {
namespace {

// A GET of this size costs hardly more than the smallest.
constexpr uint64_t kSmallestPieceBytes = 32 * kKiB;
// Beyond this, several GETs at once are quicker than one.
constexpr uint64_t kLargestPieceBytes = 2 * kMiB;
constexpr uint64_t kSmallSegmentBytes = 512 * kKiB;
constexpr uint64_t kLargestWindowBytes = 32 * kMiB;
constexpr uint64_t kMostSegmentsAhead = 16;

}  // namespace

uint64_t ReadCache::Piece::memory_bytes() const {
  return 2 * sizeof(Piece) + (state == State::kFailed ? 0 : length);
}

ReadCache::ReadCache(Fetcher fetch, uint64_t capacity_bytes, uint64_t segment_bytes, size_t threads)
    : fetch_(std::move(fetch)),
      capacity_bytes_(capacity_bytes),
      segment_bytes_(segment_bytes),
      trails_(std::min(capacity_bytes / 8, kLargestWindowBytes)),
      pool_("bigdir-fetch", threads) {}

Status ReadCache::read(Spot start, std::span<char> into, const Deadline& deadline) {
  for (bool is_new_read = true; !into.empty(); is_new_read = false) {
    const PieceRef piece = TRY(obtain(start, into.size(), is_new_read, deadline));
    const std::string& bytes = piece->object.bytes;
    const uint64_t skip = start.offset - piece->start.offset;
    if (skip >= bytes.size()) return Error(ERANGE);
    const size_t copied = bytes.copy(into.data(), into.size(), skip);
    start.offset += copied;
    into = into.subspan(copied);
  }
  return {};
}

Result<ReadCache::PieceRef> ReadCache::obtain(Spot start, uint64_t length, bool is_new_read,
                                              const Deadline& deadline) {
  for (;; is_new_read = false) {
    std::vector<PieceRef> guesses;
    PieceRef piece;
    bool is_mine = false;
    {
      const Lock lock(mutex_);
      piece = piece_at(start);
      if (piece && piece->state == Piece::State::kFailed) drop(std::exchange(piece, nullptr));
      if (piece == nullptr) piece = claim_around(start, length);
      // A guess that has not begun may be far down the queue.
      is_mine = piece->state == Piece::State::kQueued;
      if (is_mine) piece->state = Piece::State::kComing;
      if (is_new_read) {
        ++reads_;
        piece->last_read = start.offset;
        const uint64_t window = trails_.window_after(start, length, [this](uint64_t serial) {
          mutex_.assume_held();
          return size_of(serial);
        });
        if (window > 0) guesses = claim_ahead({start.serial, start.offset + length}, window);
      }
      if (piece->state == Piece::State::kHere) {
        by_age_.splice(by_age_.end(), by_age_, piece->age);
        if (guesses.empty()) return piece;
      }
    }
    for (const PieceRef& ahead : guesses) pool_.submit_or_run([this, ahead] { guess(ahead); });
    const BlockingScope blocking;
    if (is_mine) TRY(fill(piece, &deadline));
    const Lock lock(mutex_);
    TRY(wait_until(piece->settled, mutex_, [&] { return piece->is_settled(); }));
    if (piece->state == Piece::State::kHere) return piece;
    // Another's failure may be an interruption, or the end of a shorter timeout.
    TRY(deadline.check(piece->failure));
  }
}

void ReadCache::guess(const PieceRef& piece) {
  {
    const Lock lock(mutex_);
    if (piece->state != Piece::State::kQueued) return;
    piece->state = Piece::State::kComing;
  }
  (void)fill(piece, nullptr);
}

Status ReadCache::fill(const PieceRef& piece, const Deadline* deadline) {
  Result<Object> fetched =
      fetch_(piece->start.serial, {piece->start.offset, piece->length}, deadline);
  Status outcome = fetched.ok() ? Status() : fetched.error();
  const Lock lock(mutex_);
  complete(piece, std::move(fetched));
  return outcome;
}

void ReadCache::evict(Spot start, uint64_t length) {
  const Lock lock(mutex_);
  const PieceRef first = piece_at(start);
  std::vector<PieceRef> doomed;
  for (auto it = pieces_.lower_bound(first ? first->start : start);
       it != pieces_.end() && it->first < Spot{start.serial, start.offset + length}; ++it) {
    if (it->second->is_settled()) doomed.push_back(it->second);
  }
  for (PieceRef& piece : doomed) drop(std::move(piece));
}

void ReadCache::add(uint64_t serial, std::string bytes) {
  const uint64_t size = bytes.size();
  const Lock lock(mutex_);
  const auto next = pieces_.lower_bound({serial, 0});
  if (size == 0 || (next != pieces_.end() && next->first.serial == serial)) return;
  complete(claim({serial, 0}, size), Object{std::move(bytes), size});
}

ReadCache::PieceRef ReadCache::piece_at(Spot spot) const {
  const auto next = pieces_.upper_bound(spot);
  if (next == pieces_.begin()) return nullptr;
  const PieceRef& piece = std::prev(next)->second;
  return piece->start.serial == spot.serial && spot.offset < piece->end() ? piece : nullptr;
}

std::optional<uint64_t> ReadCache::size_of(uint64_t serial) const {
  for (auto it = pieces_.lower_bound({serial, 0}); it != pieces_.end(); ++it) {
    if (it->first.serial != serial) break;
    if (it->second->state == Piece::State::kHere) return it->second->object.size;
  }
  return std::nullopt;
}

ReadCache::PieceRef ReadCache::claim_around(Spot start, uint64_t length) {
  ++misses_;
  const uint64_t end = start.offset + length;
  uint64_t first = start.offset / kSmallestPieceBytes * kSmallestPieceBytes;
  // A tree's root comes last in its segment, so a small tree arrives whole with it.
  if (end <= std::min(kSmallSegmentBytes, capacity_bytes_ / 8) && !size_of(start.serial)) first = 0;
  // The log is read from its end, each block before the one that was read last.
  if (const PieceRef after = piece_at({start.serial, end}); after && after->last_read == end) {
    first -= std::min({first, 4 * after->length, kLargestPieceBytes, capacity_bytes_ / 8});
  }
  if (const auto next = pieces_.upper_bound(start); next != pieces_.begin()) {
    const Piece& before = *std::prev(next)->second;
    if (before.start.serial == start.serial) first = std::max(first, before.end());
  }
  return claim({start.serial, first}, round_up(end, kSmallestPieceBytes));
}

std::vector<ReadCache::PieceRef> ReadCache::claim_ahead(Spot from, uint64_t window) {
  const uint64_t piece_bytes = std::clamp(window / 2, kSmallestPieceBytes, kLargestPieceBytes);
  std::vector<PieceRef> claimed;
  for (Spot at = from; window > 0 && at.serial < from.serial + kMostSegmentsAhead;
       at = {at.serial + 1, 0}) {
    // The first piece of a segment tells how long it is, and whether it exists at all.
    const std::optional<uint64_t> known_size = size_of(at.serial);
    const uint64_t size = std::max(known_size.value_or(segment_bytes_), at.offset);
    const uint64_t stretch = std::min(window, size - at.offset);
    const uint64_t end = at.offset + (known_size || at.offset > 0 ? stretch : 1);
    window -= stretch;
    while (at.offset < end) {
      PieceRef piece = piece_at(at);
      if (piece == nullptr) {
        if (coming_bytes_ >= capacity_bytes_ / 2) return claimed;
        piece = claimed.emplace_back(claim(at, std::min(at.offset + piece_bytes, size)));
      }
      at.offset = piece->end();
    }
  }
  return claimed;
}

ReadCache::PieceRef ReadCache::claim(Spot start, uint64_t end) {
  const auto next = pieces_.upper_bound(start);
  if (next != pieces_.end() && next->first.serial == start.serial) {
    end = std::min(end, next->first.offset);
  }
  auto piece = std::make_shared<Piece>();
  piece->start = start;
  piece->length = end - start.offset;
  pieces_.insert(next, {start, piece});
  coming_bytes_ += piece->length;
  return piece;
}

void ReadCache::complete(const PieceRef& piece, Result<Object> outcome) {
  coming_bytes_ -= piece->length;
  // One that failed stays too, so that the same guess is not made again.
  piece->state = outcome.ok() ? Piece::State::kHere : Piece::State::kFailed;
  if (outcome.ok()) {
    piece->object = outcome.take();
    piece->length = std::max<uint64_t>(piece->object.bytes.size(), 1);
  } else {
    piece->failure = outcome.error().message();
  }
  piece->age = by_age_.insert(by_age_.end(), piece);
  bytes_ += piece->memory_bytes();
  piece->settled.notify_all();
  while (!by_age_.empty() && bytes_ + coming_bytes_ > capacity_bytes_) drop(by_age_.front());
}

void ReadCache::drop(PieceRef piece) {
  bytes_ -= piece->memory_bytes();
  by_age_.erase(piece->age);
  pieces_.erase(piece->start);
}

void ReadCache::report(Stats& stats) {
  const Lock lock(mutex_);
  stats["backend.reads"] = reads_;
  stats["bucket.cache_bytes"] = bytes_ + coming_bytes_;
  stats["bucket.cache_misses"] = misses_;
}

}  // namespace bigdir::s3
