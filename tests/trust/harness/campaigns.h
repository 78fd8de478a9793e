#pragma once

#include "trust/harness/trial.h"

// Many trials, with their counts added up.

namespace bigdir::test {

inline constexpr DiskOp kDiskOps[] = {DiskOp::kRead,     DiskOp::kWrite, DiskOp::kSync,
                                      DiskOp::kAllocate, DiskOp::kPunch, DiskOp::kTruncate};

inline void add_counts(Stats& total, const Stats& counts) {
  for (const auto& [name, count] : counts) total[name] += count;
}

// Fails each of the trial's calls of one kind, or `most_places` of them evenly spread: once and for
// good, with EIO and with ENOSPC.
Result<Stats> fail_in_turn(Trial trial, DiskOp op, uint64_t most_places = UINT64_MAX);

}  // namespace bigdir::test
