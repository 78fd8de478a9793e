#pragma once

#include <array>
#include <atomic>
#include <string>

#include "base/environment.h"
#include "base/stats.h"

namespace bigdir::fuse {

// Counts durations in logarithmic buckets, eight to each power of two. Any thread may call.
class Histogram {
 public:
  void record(Duration duration);
  // Adds PREFIX.count, .p50_ns, .p99_ns, .p999_ns and .max_ns, unless nothing was recorded. Each
  // duration is the top of its bucket.
  void report(const std::string& prefix, Stats& stats) const;

 private:
  static constexpr size_t kBuckets = 8 * 40;  // Up to about an hour.

  std::array<std::atomic<uint64_t>, kBuckets> counts_{};
};

// How long the server took over each kind of request, from reading it to having replied.
class RequestLatencies {
 public:
  void record(uint32_t opcode, Duration duration);
  void report(Stats& stats) const;

 private:
  std::array<Histogram, 64> by_opcode_;
};

}  // namespace bigdir::fuse
