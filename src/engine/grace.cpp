#include "engine/grace.h"

#include <algorithm>

namespace bigdir {

Duration Grace::length(const UsageTable& usage_table, Time now) {
  const Duration decided = decide(usage_table, now);
  admit_readers();
  return decided;
}

Duration Grace::decide(const UsageTable& usage_table, Time now) {
  const BackendTraits traits = backend_.traits();
  if (!traits.appends) return traits.grace;
  if (waivers_ > 0) return {};
  holds_readers_off_ = traits.sees_readers && backend_.pin(kPresentPin, PinMode::kExclusive).ok();
  return holds_readers_off_ ? Duration() : shorten_to_fit(traits.grace, usage_table, now);
}

void Grace::admit_readers() {
  if (std::exchange(holds_readers_off_, false)) (void)backend_.pin(kPresentPin, PinMode::kNone);
}

// Dead segments may take as much as is left free, which is half of what there would be without
// them.
Duration Grace::shorten_to_fit(Duration full, const UsageTable& usage_table, Time now) {
  std::vector<int64_t> deaths;
  for (const auto& [slot, segment] : usage_table.segments()) {
    if (segment.unneeded_since != 0) deaths.push_back(segment.unneeded_since);
  }
  const Result<uint64_t> host_bytes = deaths.empty() ? 0 : backend_.free_bytes();
  if (!host_bytes.ok()) return full;
  const uint64_t room = std::min(*host_bytes, slots_.bytes_below_cap()) / backend_.segment_bytes();
  if (deaths.size() <= room) return full;
  std::ranges::sort(deaths, std::greater());
  const int64_t age = std::clamp<int64_t>(now.seconds - deaths[room] - 1, 0, INT32_MAX);
  return std::min<Duration>(full, std::chrono::seconds(age));
}

}  // namespace bigdir
