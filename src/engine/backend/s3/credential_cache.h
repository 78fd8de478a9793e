#pragma once

#include <functional>

#include "engine/backend/s3/credentials.h"
#include "engine/backend/s3/waiting.h"

namespace bigdir::s3 {

using CredentialSource = std::function<Result<Credentials>()>;

// Keeps credentials, and gets new ones before they expire. Any thread may call.
class CredentialCache {
 public:
  // `timeout` is how long the source may take.
  CredentialCache(CredentialSource source, Duration timeout, Environment& environment)
      : source_(std::move(source)), timeout_(timeout), environment_(environment) {}

  // `now` is by the service's clock. EAGAIN if earlier credentials have expired and the source is
  // failing.
  Result<Credentials> current(Time now);
  // Call when the service has refused these. Returns whether there are others to try.
  Result<bool> replace(const Credentials& refused);

 private:
  struct State {
    std::optional<Credentials> keys;
    std::optional<Error> failure;  // Of the last load.
    uint64_t loads = 0;
    Duration loaded_at{};
    bool was_unchanged = false;  // The last load brought nothing new.
  };

  State state();
  // Asks the source, unless another thread has since `seen`. Its failure goes into the state.
  Result<State> reload(const State& seen);

  const CredentialSource source_;
  const Duration timeout_;
  Environment& environment_;
  TimedMutex reload_mutex_;  // One run of a process serves all who wait.
  Mutex mutex_;
  State state_ GUARDED_BY(mutex_);
};

}  // namespace bigdir::s3
