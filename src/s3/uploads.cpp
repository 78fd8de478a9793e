#include "s3/uploads.h"

#include <algorithm>

#include "base/blocking.h"
#include "base/units.h"

namespace bigdir::s3 {

void Uploads::append(uint64_t serial, uint64_t offset, std::string_view bytes,
                     uint64_t most_bytes) {
  // Most segments are either one small commit, or full.
  constexpr uint64_t kSmallBytes = 512 * kKiB;
  const Lock lock(mutex_);
  Pending& segment = segments_[serial];
  CHECK(segment.ticket == 0 && segment.bytes.size() == offset);
  if (offset + bytes.size() > kSmallBytes) segment.bytes.reserve(most_bytes);
  segment.bytes.append(bytes);
}

Status Uploads::seal(uint64_t serial) {
  const BlockingScope blocking;
  Pending* segment = nullptr;
  {
    const Lock lock(mutex_);
    segment = &segments_[serial];
    while (!failure_ && sealed_bytes_ > 0 && sealed_bytes_ + segment->bytes.size() > limit_bytes_) {
      arrived_.wait(mutex_);
    }
    if (failure_) return *failure_;
    sealed_bytes_ += segment->bytes.size();
    segment->ticket = ++tickets_;
  }
  pool_.submit([this, serial, segment] { upload(serial, *segment); });
  return {};
}

void Uploads::upload(uint64_t serial, const Pending& segment) {
  {
    const Lock lock(mutex_);
    if (failure_) return;
  }
  const Status sent = send_(serial, segment.bytes);
  decltype(segments_)::node_type gone;  // Freed after the lock is released.
  const Lock lock(mutex_);
  if (sent.ok()) {
    sealed_bytes_ -= segment.bytes.size();
    gone = segments_.extract(serial);
  } else if (!failure_) {
    failure_ = sent.error();
  }
  arrived_.notify_all();
}

Status Uploads::wait() {
  const BlockingScope blocking;
  const Lock lock(mutex_);
  const auto is_awaited = [last = tickets_](const auto& entry) {
    return entry.second.ticket != 0 && entry.second.ticket <= last;
  };
  while (!failure_ && std::ranges::any_of(segments_, is_awaited)) arrived_.wait(mutex_);
  return failure_ ? Status(*failure_) : Status();
}

bool Uploads::read(uint64_t serial, uint64_t offset, std::span<char> into) {
  const Lock lock(mutex_);
  const auto found = segments_.find(serial);
  if (found == segments_.end() || offset + into.size() > found->second.bytes.size()) return false;
  found->second.bytes.copy(into.data(), into.size(), offset);
  return true;
}

uint64_t Uploads::bytes() {
  const Lock lock(mutex_);
  uint64_t total = 0;
  for (const auto& [serial, segment] : segments_) total += segment.bytes.size();
  return total;
}

}  // namespace bigdir::s3
