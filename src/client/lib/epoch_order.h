#pragma once

#include <cstdint>
#include <vector>

#include "bigdir/dataset.h"

namespace bigdir {

// Consecutive samples.
struct SampleRange {
  uint64_t first = 0;
  uint64_t count = 0;
};

// The order of one worker's share of an epoch. Any part of it can be worked out alone, so resuming
// costs nothing. It does no I/O.
//
// The samples are rotated, and cut into *blocks* that are each worth one request. The blocks are
// shuffled, and ranks and workers get consecutive parts of that sequence. A part is cut into
// *windows*, and the samples of each window are shuffled.
//
// The blocks are drawn in turn from *strata*, which are equal parts of the data set. So every
// window draws evenly on all of it, even if its classes are stored one after another.
class EpochOrder {
 public:
  // `sample_bytes` is the size of a typical one. `options` must be valid.
  EpochOrder(uint64_t samples, uint64_t sample_bytes, const LoaderOptions& options);

  uint64_t size() const { return share_.count; }
  // Only the last window has fewer.
  uint64_t window_samples() const { return window_samples_; }
  // What a window holds. Nothing, beyond the last.
  std::vector<SampleRange> ranges(uint64_t window) const;
  // The window's samples as they are delivered, by their places in those ranges.
  std::vector<uint32_t> places(uint64_t window) const;

 private:
  SampleRange slots_of(uint64_t window) const;
  uint64_t block_at(uint64_t number) const;

  const uint64_t samples_;
  const bool shuffles_;
  const uint64_t key_;
  const SampleRange share_;  // Of the whole sequence.
  uint64_t block_samples_;
  uint64_t window_samples_;
};

}  // namespace bigdir
