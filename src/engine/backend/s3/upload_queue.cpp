#include "engine/backend/s3/upload_queue.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/blocking.h"
#include "base/units.h"
#include "base/wait.h"

namespace bigdir::s3 {

void UploadQueue::append(uint64_t serial, uint64_t offset, std::string_view bytes,
                         uint64_t max_bytes) {
  // Most segments are either one small commit, or full.
  constexpr uint64_t kSmallBytes = 512 * kKiB;
  const Lock lock(mutex_);
  Pending& segment = segments_[serial];
  CHECK(segment.ticket == 0 && segment.bytes.size() == offset);
  if (offset + bytes.size() > kSmallBytes) segment.bytes.reserve(max_bytes);
  segment.bytes.append(bytes);
}

Status UploadQueue::seal(uint64_t serial) {
  Pending* segment = nullptr;
  {
    const Lock lock(mutex_);
    segment = &segments_[serial];
    CHECK(segment->ticket == 0);
  }
  TRY(send_until([&] {
    mutex_.assume_held();
    if (sealed_bytes_ > 0 && sealed_bytes_ + segment->bytes.size() > limit_bytes_) return false;
    sealed_bytes_ += segment->bytes.size();
    segment->ticket = ++tickets_;
    return true;
  }));
  submit(serial, *segment);
  return {};
}

void UploadQueue::submit(uint64_t serial, Pending& segment) {
  pool_.submit_or_run([this, serial, &segment] { upload(serial, segment); });
}

void UploadQueue::upload(uint64_t serial, Pending& segment) {
  {
    const Lock lock(mutex_);
    segment.has_failed = is_failing_;
    if (segment.has_failed) return;
  }
  const Status sent = send_(serial, segment.bytes);
  decltype(segments_)::node_type gone;  // Freed after the lock is released.
  const Lock lock(mutex_);
  if (sent.ok()) {
    sealed_bytes_ -= segment.bytes.size();
    gone = segments_.extract(serial);
  } else {
    segment.has_failed = true;
    is_failing_ = true;
    last_failure_ = sent.error();
    ++failures_;
  }
  arrived_.notify_all();
}

Status UploadQueue::send_until(absl::FunctionRef<bool()> is_done) {
  const BlockingScope blocking;
  std::vector<std::pair<uint64_t, Pending*>> failed;
  uint64_t failures_before = 0;
  {
    const Lock lock(mutex_);
    failures_before = failures_;
    if (std::exchange(is_failing_, false)) {
      for (auto& [serial, segment] : segments_) {
        if (std::exchange(segment.has_failed, false)) failed.emplace_back(serial, &segment);
      }
    }
  }
  for (const auto& [serial, segment] : failed) submit(serial, *segment);

  const Lock lock(mutex_);
  bool done = false;
  TRY(wait_until(arrived_, mutex_, [&] {
    mutex_.assume_held();
    done = is_done();
    return done || failures_ != failures_before;
  }));
  return done ? Status() : last_failure_;
}

Status UploadQueue::wait() {
  uint64_t last = 0;
  {
    const Lock lock(mutex_);
    last = tickets_;
  }
  return send_until([&] {
    mutex_.assume_held();
    return std::ranges::none_of(segments_, [last](const auto& entry) {
      return entry.second.ticket != 0 && entry.second.ticket <= last;
    });
  });
}

bool UploadQueue::read(uint64_t serial, uint64_t offset, std::span<char> into) {
  const Lock lock(mutex_);
  const auto found = segments_.find(serial);
  if (found == segments_.end() || offset + into.size() > found->second.bytes.size()) return false;
  found->second.bytes.copy(into.data(), into.size(), offset);
  return true;
}

uint64_t UploadQueue::bytes() {
  const Lock lock(mutex_);
  uint64_t total = 0;
  for (const auto& [serial, segment] : segments_) total += segment.bytes.size();
  return total;
}

}  // namespace bigdir::s3
