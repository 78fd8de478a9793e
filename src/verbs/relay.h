#pragma once

#include <absl/functional/function_ref.h>

#include "verbs/batch.h"

namespace bigdir::verbs {

// Runs `produce` here, and hands its stream to `consume` on a second thread, a batch at a time.
// What was produced before an error is still consumed. The consumer's error comes first.
Status relay(absl::FunctionRef<Status(MemberSink&)> produce,
             absl::FunctionRef<Status(std::string_view batch)> consume);

}  // namespace bigdir::verbs
