#pragma once

#include "base/interrupt.h"
#include "engine/backend/forwarding_backend.h"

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

}  // namespace bigdir::check
