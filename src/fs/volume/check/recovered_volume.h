#pragma once

#include "base/interrupt.h"
#include "engine/backend/forwarding_backend.h"
#include "fs/volume/check/view.h"

namespace bigdir::check {

// Checking and salvaging go on past whatever they cannot read. This notices a read that failed for
// another reason than damage, after which their report would be false. One thread at a time.
class WatchedBackend final : public ForwardingBackend {
 public:
  using ForwardingBackend::ForwardingBackend;

  // Once this is an error, every read fails at once.
  const Status& failure() const { return failure_; }

  Status read(SegmentId segment, uint64_t offset, std::span<char> into) override {
    if (failure_.ok()) failure_ = check_interrupt();
    TRY(failure_);
    Status status = inner().read(segment, offset, into);
    if (!status.ok() && !status.is(Error::kDamage)) failure_ = status.error().within(name());
    return status;
  }

 private:
  Status failure_;
};

// A volume as a mount would find it, as far as it can be read.
class RecoveredVolume {
 public:
  explicit RecoveredVolume(Backend& backend)
      : context_(backend, {.read_only = true, .tolerate_damage = true, .threads = false},
                 Environment::system()) {}

  // The first call.
  Result<Recovered> recover() { return bigdir::recover(context_); }
  // Puts these log records in the place of the log.
  Status use_log(std::string_view records) {
    std::unique_ptr<Memtable> memtable = TRY(replay(context_, records));
    const Lock lock(context_.mutex);
    context_.state.active = std::move(memtable);
    return {};
  }

  View present() {
    return context_.peek([this](const State& state) {
      return View(context_, "", state.checkpoint, state.counters, state.active->changes());
    });
  }
  View of(const Snapshot& snapshot) {
    return {context_, snapshot.name, snapshot.checkpoint, snapshot.counters, ChangeSet::none()};
  }

 private:
  EngineContext context_;
};

}  // namespace bigdir::check
