#pragma once

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <cstring>
#include <string>

#include "base/result.h"

// What the benchmark's programs share. Each prints its figures as lines of "name value".

namespace bigdir::bench {

inline constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// The name of file `number`: 21 bytes, in no useful order.
class FileName {
 public:
  explicit FileName(uint64_t number) {
    uint64_t bits = number * kGoldenRatio;
    for (size_t i = kLength; i-- > kPrefix; bits >>= 4) text_[i] = "0123456789abcdef"[bits & 15];
  }

  const char* c_str() const { return text_.data(); }
  std::string_view view() const { return {text_.data(), kLength}; }

 private:
  static constexpr size_t kPrefix = 5;
  static constexpr size_t kLength = 21;
  std::array<char, kLength + 1> text_{"file-"};
};

// Visits each number below `count` once, far from the one before.
inline uint64_t scattered(uint64_t step, uint64_t count) {
  constexpr uint64_t kPrime = 15'485'863;
  return step * kPrime % count;
}

// Makes `bytes` incompressible, and different for each seed.
inline void fill(std::string& bytes, uint64_t seed) {
  for (size_t at = 0; at < bytes.size(); at += sizeof seed) {
    seed = (seed ^ seed >> 31) * kGoldenRatio + 1;
    std::memcpy(&bytes[at], &seed, std::min(sizeof seed, bytes.size() - at));
  }
}

inline void print_figure(std::string_view name, double value) {
  fmt::print("{} {}\n", name, value);
}

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  double rate(uint64_t count) const { return static_cast<double>(count) / seconds(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Calls `create` for each number from `first` up to `end`. For each power of ten on the way, it
// prints the rate over the half of the creates that led up to it.
template <class Create>
Status create_all(uint64_t first, uint64_t end, Create create) {
  for (uint64_t size = 1000; first < end; size *= 10) {
    const bool whole = first <= size / 2 && size <= end;
    for (; first < std::min(size / 2, end); ++first) TRY(create(first));
    const Stopwatch watch;
    for (; first < std::min(size, end); ++first) TRY(create(first));
    if (whole) print_figure(fmt::format("rate_at_{}", size), watch.rate(size / 2));
  }
  return {};
}

inline int exit_code(const Status& status) {
  if (!status.ok()) fmt::print(stderr, "{}\n", status.error().message());
  return status.ok() ? 0 : 1;
}

}  // namespace bigdir::bench
