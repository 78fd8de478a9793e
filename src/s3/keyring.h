#pragma once

#include <functional>

#include "base/mutex.h"
#include "s3/aws_config.h"

namespace bigdir::s3 {

using CredentialSource = std::function<Result<Credentials>()>;

// Keeps credentials, and gets new ones before they expire. Any thread may call.
class Keyring {
 public:
  Keyring(CredentialSource source, Environment& environment)
      : source_(std::move(source)), environment_(environment) {}

  // EAGAIN if those that worked have expired, and new ones cannot be had just now.
  Result<Credentials> current();
  // Hears that the service refused these. Returns whether there are others to try.
  bool replace(const Credentials& refused);

 private:
  Status load() REQUIRES(mutex_);

  const CredentialSource source_;
  Environment& environment_;
  // Held while the source is asked, so that one run of a process serves all who wait.
  Mutex mutex_;
  std::optional<Credentials> keys_ GUARDED_BY(mutex_);
  Duration loaded_at_ GUARDED_BY(mutex_){};
};

}  // namespace bigdir::s3
