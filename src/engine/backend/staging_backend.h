#pragma once

#include <atomic>
#include <optional>

#include "base/mutex.h"
#include "engine/backend/forwarding_backend.h"

namespace bigdir {

// Makes many commits count as one, by keeping their superblocks back.
class StagingBackend final : public ForwardingBackend {
 public:
  using ForwardingBackend::ForwardingBackend;

  // Until `commit`, the volume is as `superblock` says. The caller keeps its blocks in place.
  Status begin(std::string_view superblock) {
    const Lock lock(mutex_);
    is_staging_ = true;
    return write_twice(superblock);
  }
  Status commit() {
    const Lock lock(mutex_);
    if (staged_) TRY(write_twice(*staged_));
    is_staging_ = false;
    return {};
  }
  // Nothing more is written, as after a crash.
  void abandon() { is_abandoned_ = true; }

  Status write_superblock(std::string_view superblock) override {
    TRY(check_wanted());
    const Lock lock(mutex_);
    if (!is_staging_) return inner().write_superblock(superblock);
    staged_ = superblock;
    return {};
  }
  Status write(SegmentId segment, uint64_t offset, std::string_view bytes) override {
    TRY(check_wanted());
    return inner().write(segment, offset, bytes);
  }
  Status remove(SegmentId segment) override {
    TRY(check_wanted());
    return inner().remove(segment);
  }
  Status release(uint32_t slot, uint64_t offset) override {
    TRY(check_wanted());
    return inner().release(slot, offset);
  }
  Status release_from(uint32_t slot) override {
    TRY(check_wanted());
    return inner().release_from(slot);
  }

 private:
  Status check_wanted() const {
    return is_abandoned_ ? Error(Error::kFatal, "the changes were abandoned") : Status();
  }
  // Damage must not make a file fall back to another.
  Status write_twice(std::string_view superblock) {
    TRY(inner().write_superblock(superblock));
    return inner().write_superblock(superblock);
  }

  Mutex mutex_;
  bool is_staging_ GUARDED_BY(mutex_) = false;
  std::optional<std::string> staged_ GUARDED_BY(mutex_);
  std::atomic<bool> is_abandoned_ = false;
};

}  // namespace bigdir
