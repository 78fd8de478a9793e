#include "server/linger.h"

namespace bigdir::server {

uint64_t count_uses(const Stats& stats) {
  uint64_t uses = 0;
  for (const auto& [name, value] : stats) {
    const bool is_use = !name.ends_with("forget.count") && name != "op.statfs.count";
    if (name.ends_with(".count") && is_use) uses += value;
  }
  return uses;
}

bool QuietTimer::expired(uint64_t count) {
  const Duration now = Environment::system().uptime();
  const bool stood_still = count == count_;
  if (stood_still && now - since_ < quiet_) return false;
  count_ = count;
  since_ = now;
  return stood_still;
}

}  // namespace bigdir::server
