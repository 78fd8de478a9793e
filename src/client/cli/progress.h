#pragma once

#include <absl/functional/function_ref.h>

#include <functional>

#include "base/mutex.h"
#include "client/cli/console.h"
#include "ops/bulk/member.h"

namespace bigdir::cli {

// "12 files, 3 KiB".
std::string format_tally(const ops::Tally& tally);
// The same with rates and, if the fraction that is done is known, the time left.
std::string format_progress(const ops::Tally& tally, Duration elapsed,
                            std::optional<double> fraction);

// A line on a terminal that shows how long work is going. Any thread may call.
class Progress {
 public:
  explicit Progress(const Console& console);
  ~Progress() { clear(); }

  bool is_visible() const { return is_visible_; }
  // Redraws are rate-limited, so these are cheap to call often.
  void show(absl::FunctionRef<std::string(Duration elapsed)> line);
  void show(const ops::Tally& tally, std::optional<double> fraction);
  // Makes room for a message.
  void clear();

 private:
  const Console& console_;
  const bool is_visible_;
  const Duration began_ = Environment::system().uptime();

  Mutex mutex_;
  Duration shown_at_ GUARDED_BY(mutex_) = began_;
  bool is_on_screen_ GUARDED_BY(mutex_) = false;
};

// Counts a stream on its way, shows that, and ends it at Ctrl-C.
class Meter final : public ops::MemberSink {
 public:
  using Fraction = std::function<std::optional<double>(const ops::Tally&)>;

  Meter(ops::MemberSink& next, Progress& progress, Fraction fraction)
      : next_(next), progress_(progress), fraction_(std::move(fraction)) {}

  Status add(const ops::Member& member) override;
  Status write(uint64_t offset, std::string_view bytes) override;
  Status end_contents(std::optional<uint64_t> size) override { return next_.end_contents(size); }
  Status pulse() override;

 private:
  ops::MemberSink& next_;
  Progress& progress_;
  const Fraction fraction_;
  ops::Tally tally_;
};

// How much of `whole` the work on `done` is.
double fraction_of(const ops::Tally& done, const ops::Tally& whole);

}  // namespace bigdir::cli
