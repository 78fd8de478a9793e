#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <vector>

#include "base/mutex.h"
#include "base/units.h"

// What to add to the host's page cache, and what to drop from it, a region at a time.

namespace bigdir {

inline constexpr uint64_t kHostRegionBytes = 2 * kMiB;
// A read or write of this size is part of a stream.
inline constexpr size_t kLongBytes = 64 * kKiB;

// Decides when scattered reads of a cold file have hit one region often enough that fetching all of
// it is cheaper than waiting for the rest one by one. Any thread may call.
class ReadAround {
 public:
  // Records a read that missed the cache. Returns whether to fetch the region that holds `offset`.
  bool missed(uint64_t offset) {
    const uint64_t number = offset / kHostRegionBytes;
    const Lock lock(mutex_);
    Region& region = regions_[number % regions_.size()];
    if (region.number != number) region = {number};
    if (++region.misses < misses_needed_) return false;
    // Needing a region twice means that the host has no memory to keep what is fetched.
    misses_needed_ = std::clamp(region.fetched ? 2 * misses_needed_ : misses_needed_ - 1,
                                kFewestMisses, kMostMisses);
    region = {number, 0, true};
    return true;
  }

 private:
  // About what one region costs, in small reads. So a wrong guess at most doubles the waiting.
  static constexpr uint32_t kFewestMisses = 6;
  static constexpr uint32_t kMostMisses = 512;

  struct Region {
    uint64_t number = 0;
    uint32_t misses = 0;
    bool fetched = false;
  };

  Mutex mutex_;
  // Direct-mapped. Reads over far more regions evict each other's counts, but are too sparse to
  // gain anyway.
  std::array<Region, 2048> regions_ GUARDED_BY(mutex_);
  uint32_t misses_needed_ GUARDED_BY(mutex_) = kFewestMisses;
};

// Decides what to fetch around the reads of a file on a share, where a round trip costs as much as
// hundreds of kilobytes. A read brings its piece of a region, and one of a second piece all of it.
// While most regions get that far, the first read does. Guesses are paid for by those that were
// right, so reads that are spread too thinly soon get none. Any thread may call.
class ShareReadAround {
 public:
  static constexpr uint64_t kPieceBytes = 256 * kKiB;

  enum class Extent : uint8_t { kNothing, kPiece, kRegion };

  // Records a read. Returns what to fetch around `offset`.
  Extent around(uint64_t offset, uint64_t length) {
    const uint64_t number = offset / kHostRegionBytes;
    const unsigned piece = 1U << (offset % kHostRegionBytes / kPieceBytes);
    const Lock lock(mutex_);
    Region& region = regions_[number % regions_.size()];
    if (region.number != number) region = {number};
    if (region.read == 0) density_ = std::max(density_ - 1, 0);
    if (std::has_single_bit(region.read) && region.read != piece)
      density_ = std::min(density_ + 2, 2 * kDense);
    region.read |= piece;

    const bool was_fetched = (region.fetched & piece) != 0;
    credit_ = std::min(credit_ + 2 * length + (was_fetched ? kPieceBytes / 4 : 0), kMostCredit);
    const bool wants_all = region.read != piece || density_ >= kDense;
    const unsigned wanted = (wants_all ? kAllPieces : piece) & ~region.fetched;
    const uint64_t cost = std::popcount(wanted) * kPieceBytes;
    if (was_fetched || credit_ < cost) return Extent::kNothing;
    credit_ -= cost;
    region.fetched |= wanted;
    return wants_all ? Extent::kRegion : Extent::kPiece;
  }

 private:
  static constexpr unsigned kAllPieces = (1U << kHostRegionBytes / kPieceBytes) - 1;
  static constexpr uint64_t kMostCredit = 64 * kMiB;
  static constexpr int kDense = 4;

  struct Region {
    uint64_t number = 0;
    // Each has a bit for each piece.
    unsigned read = 0;
    unsigned fetched = 0;
  };

  Mutex mutex_;
  std::array<Region, 2048> regions_ GUARDED_BY(mutex_);  // Direct-mapped.
  uint64_t credit_ GUARDED_BY(mutex_) = kMostCredit;
  int density_ GUARDED_BY(mutex_) =
      0;  // Rises while over half of the regions have two pieces read.
};

// Finds the regions of a file that long reads have streamed through. Behind a mount the kernel
// holds those bytes already, so the host's copy would double their memory. Any thread may call.
class DropBehind {
 public:
  // Records a long read. Returns the start of a region that is no longer needed, if there is one.
  std::optional<uint64_t> passed(uint64_t offset, uint64_t length) {
    const uint64_t number = offset / kHostRegionBytes;
    const Lock lock(mutex_);
    if (const auto open = std::ranges::find(regions_, number, &Region::number);
        open != regions_.end()) {
      open->read_bytes += length;
      return std::nullopt;
    }
    regions_.push_back({number, length});
    if (regions_.size() <= kOpenRegions) return std::nullopt;
    const Region oldest = regions_.front();
    regions_.erase(regions_.begin());
    if (oldest.read_bytes < kHostRegionBytes / 4 * 3) return std::nullopt;
    return oldest.number * kHostRegionBytes;
  }

 private:
  // Reads arrive out of order, and from several streams, so a region is judged only after a while.
  static constexpr size_t kOpenRegions = 16;

  struct Region {
    uint64_t number;
    uint64_t read_bytes;
  };

  Mutex mutex_;
  std::vector<Region> regions_ GUARDED_BY(mutex_);  // The oldest first.
};

}  // namespace bigdir
