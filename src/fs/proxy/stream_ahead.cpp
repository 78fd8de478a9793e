#include "fs/proxy/stream_ahead.h"

namespace bigdir::proxy {
namespace {

// The kernel ignores advice beyond the source's own read-ahead, which is this much by default.
constexpr uint64_t kAdviceBytes = 128 * kKiB;
constexpr uint64_t kMaxBytesAhead = 8 * kMiB;

}  // namespace

void StreamAhead::on_read(const std::shared_ptr<SourceFile>& file, uint64_t offset, uint64_t length,
                          uint64_t file_bytes) {
  const Lock lock(mutex_);
  // The kernel's reads overlap in time, so one may overtake another.
  const uint64_t slack = std::min(run_bytes_, 2 * length);
  if (offset + length + slack < expected_ || offset > expected_ + slack) {
    run_bytes_ = advised_ = wanted_ = expected_ = 0;
  } else {
    run_bytes_ += length;
  }
  expected_ = std::max(expected_, offset + length);
  if (run_bytes_ < kAdviceBytes) return;
  advised_ = std::max(advised_, offset);
  wanted_ = std::min(expected_ + std::min(4 * run_bytes_, kMaxBytesAhead), file_bytes);
  if (advised_ >= wanted_ || std::exchange(advising_, true)) return;
  pool_.submit([self = shared_from_this(), file] { self->advise(*file); });
}

void StreamAhead::stop() {
  const Lock lock(mutex_);
  wanted_ = 0;
}

void StreamAhead::advise(SourceFile& file) {
  const Lock lock(mutex_);
  while (advised_ < wanted_) {
    const uint64_t offset = std::exchange(advised_, advised_ + kAdviceBytes);
    mutex_.unlock();
    (void)file.will_need(offset, kAdviceBytes);
    mutex_.lock();
  }
  advising_ = false;
}

}  // namespace bigdir::proxy
