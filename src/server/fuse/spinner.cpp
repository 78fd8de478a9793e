#include "server/fuse/spinner.h"

#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/machine.h"
#include "base/text.h"

namespace bigdir::fuse {
namespace {

constexpr Duration kSampleInterval = std::chrono::milliseconds(5);
constexpr unsigned kSampleMask = 0xff;
// Of the last eight. A background thread that runs now and then is no reason to stop polling.
constexpr int kMaxOversubscribedSamples = 4;
constexpr unsigned kMaxMisses = 7;

// The 3 of "0.20 0.18 0.12 3/80 11206".
std::optional<long> runnable_tasks() {
  const Result<std::string> text = read_text_file("/proc/loadavg");
  if (!text.ok()) return std::nullopt;
  const std::string_view before_slash = std::string_view(*text).substr(0, text->find('/'));
  return parse_number<long>(before_slash.substr(before_slash.rfind(' ') + 1));
}

}  // namespace

Duration Spinner::allowance(Duration now) {
  if (polls_to_skip_ > 0) {
    --polls_to_skip_;
    return {};
  }
  if (now >= next_sample_) {
    next_sample_ = now + kSampleInterval;
    samples_ = (samples_ << 1 | (oversubscribed_() ? 1 : 0)) & kSampleMask;
  }
  const bool scarce = samples_ % 2 == 1 && std::popcount(samples_) > kMaxOversubscribedSamples;
  return scarce ? Duration() : kSpin;
}

void Spinner::found_nothing() {
  polls_to_skip_ = (1U << misses_) - 1;
  misses_ = std::min(misses_ + 1, kMaxMisses);
}

bool has_idle_core() {
  static const long cores = sysconf(_SC_NPROCESSORS_ONLN);
  return runnable_tasks().value_or(cores) < cores;
}

std::function<bool()> oversubscription_probe() {
  // With one core to share, the caller cannot run while we poll.
  if (usable_cores() < 2) return [] { return true; };
  return [cores = sysconf(_SC_NPROCESSORS_ONLN)] { return runnable_tasks().value_or(0) > cores; };
}

}  // namespace bigdir::fuse
