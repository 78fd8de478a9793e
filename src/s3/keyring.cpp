#include "s3/keyring.h"

#include <tuple>

namespace bigdir::s3 {
namespace {

constexpr int64_t kRenewalLeadSeconds = 300;
// A source may go on giving out the same credentials until they have all but expired.
constexpr Duration kEarlyRenewalGap = std::chrono::seconds(30);

}  // namespace

Status Keyring::load() {
  loaded_at_ = environment_.uptime();
  keys_ = TRY(source_());
  return {};
}

Result<Credentials> Keyring::current() {
  const Lock lock(mutex_);
  if (!keys_) {
    TRY(load());
  } else if (keys_->expires) {
    const int64_t left = keys_->expires->seconds - environment_.now().seconds;
    if (left <= 0) {
      if (const Status loaded = load(); !loaded.ok())
        return Error(EAGAIN, loaded.error().message());
    } else if (left < kRenewalLeadSeconds &&
               environment_.uptime() - loaded_at_ >= kEarlyRenewalGap) {
      (void)load();  // The old ones still work.
    }
  }
  return *keys_;
}

bool Keyring::replace(const Credentials& refused) {
  const auto parts = [](const Credentials& keys) {
    return std::tie(keys.key_id, keys.secret, keys.token);
  };
  const Lock lock(mutex_);
  if (parts(*keys_) == parts(refused)) (void)load();
  return parts(*keys_) != parts(refused);
}

}  // namespace bigdir::s3
