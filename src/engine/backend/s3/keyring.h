#pragma once

#include <functional>

#include "engine/backend/s3/aws_config.h"
#include "engine/backend/s3/waiting.h"

namespace bigdir::s3 {

using CredentialSource = std::function<Result<Credentials>()>;

// Keeps credentials, and gets new ones before they expire. Any thread may call.
class Keyring {
 public:
  // `timeout` is how long the source may take.
  Keyring(CredentialSource source, Duration timeout, Environment& environment)
      : source_(std::move(source)), timeout_(timeout), environment_(environment) {}

  // `now` is by the service's clock. EAGAIN if those that worked have expired, and new ones cannot
  // be had just now.
  Result<Credentials> current(Time now);
  // Hears that the service refused these. Returns whether there are others to try.
  Result<bool> replace(const Credentials& refused);

 private:
  struct State {
    std::optional<Credentials> keys;
    std::optional<Error> failure;  // Of the last load.
    uint64_t loads = 0;
    Duration loaded_at{};
    bool was_in_vain = false;  // The last load brought nothing new.
  };

  State state();
  // Asks the source, unless somebody has since `seen`. Its failure is kept, and not returned.
  Result<State> reload(const State& seen);

  const CredentialSource source_;
  const Duration timeout_;
  Environment& environment_;
  Turns turns_;  // One run of a process serves all who wait.
  Mutex mutex_;
  State state_ GUARDED_BY(mutex_);
};

}  // namespace bigdir::s3
