#pragma once

#include <absl/functional/function_ref.h>

#include "ops/bulk/batch.h"

namespace bigdir::ops {

// Runs `produce` on a second thread, and hands its stream to `consume` here, a batch at a time.
// The producer's long waits end when this thread is interrupted or the consumer fails.
// What was produced before an error is still consumed. The consumer's error comes first.
Status relay(absl::FunctionRef<Status(MemberSink&)> produce,
             absl::FunctionRef<Status(std::string_view batch)> consume);

}  // namespace bigdir::ops
