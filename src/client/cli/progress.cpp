#include "client/cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/size.h"
#include "client/cli/interruption.h"

namespace bigdir::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval{250};
constexpr const char* kClearLine = "\r\033[K";

}  // namespace

std::string format_tally(const ops::Tally& tally) {
  return fmt::format("{} file{}, {}", tally.files, tally.files == 1 ? "" : "s",
                     format_size(tally.bytes));
}

std::string format_progress(const ops::Tally& tally, Duration elapsed,
                            std::optional<double> fraction) {
  const double seconds = std::chrono::duration<double>(elapsed).count();
  const auto rate = [&](uint64_t count) {
    return static_cast<uint64_t>(static_cast<double>(count) / seconds);
  };
  std::string line = fmt::format("{}; {} files/s, {}/s", format_tally(tally), rate(tally.files),
                                 format_size(rate(tally.bytes)));
  if (fraction.value_or(0) <= 0) return line;
  const double done = std::min(*fraction, 1.0);
  const auto left = static_cast<uint64_t>(seconds * (1 - done) / done);
  return line + fmt::format("; {:.0f}%, {}:{:02} left", done * 100, left / 60, left % 60);
}

double fraction_of(const ops::Tally& done, const ops::Tally& whole) {
  // A file takes about as long as this much data.
  constexpr uint64_t kBytesPerFile = 2 * kKiB;
  const auto work = [](const ops::Tally& tally) {
    return static_cast<double>(tally.files * kBytesPerFile + tally.bytes);
  };
  return work(done) / std::max(work(whole), 1.0);
}

Progress::Progress(const Console& console)
    : console_(console), is_visible_(::isatty(::fileno(console.err)) != 0) {}

void Progress::show(absl::FunctionRef<std::string(Duration elapsed)> line) {
  if (!is_visible_) return;
  const Duration now = Environment::system().uptime();
  const Lock lock(mutex_);
  if (now - shown_at_ < kRedrawInterval) return;
  shown_at_ = now;
  is_on_screen_ = true;
  (void)std::fputs((kClearLine + line(now - began_)).c_str(), console_.err);
}

void Progress::show(const ops::Tally& tally, std::optional<double> fraction) {
  show([&](Duration elapsed) { return format_progress(tally, elapsed, fraction); });
}

void Progress::clear() {
  const Lock lock(mutex_);
  if (std::exchange(is_on_screen_, false)) (void)std::fputs(kClearLine, console_.err);
}

Status ProgressSink::add(const ops::Member& member) {
  ++tally_.files;
  tally_.bytes += member.contents.size();
  return ForwardingSink::add(member);
}

Status ProgressSink::write(uint64_t offset, std::string_view bytes) {
  tally_.bytes += bytes.size();
  TRY(poll());
  return ForwardingSink::write(offset, bytes);
}

Status ProgressSink::poll() {
  TRY(Interruption::check());
  if (progress_.is_visible()) progress_.show(tally_, fraction_ ? fraction_(tally_) : std::nullopt);
  return ForwardingSink::poll();
}

}  // namespace bigdir::cli
