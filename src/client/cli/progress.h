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

// A progress line on standard error, if that is a terminal. Any thread may call.
class Progress {
 public:
  explicit Progress(const Console& console);
  ~Progress() { clear(); }

  bool is_visible() const { return is_visible_; }
  // Redraws are rate-limited, so these are cheap to call often.
  void show(absl::FunctionRef<std::string(Duration elapsed)> line);
  void show(const ops::Tally& tally, std::optional<double> fraction);
  // Erases the line, so that a message can be printed.
  void clear();

 private:
  const Console& console_;
  const bool is_visible_;
  const Duration began_ = Environment::system().uptime();

  Mutex mutex_;
  Duration shown_at_ GUARDED_BY(mutex_) = began_;
  bool is_on_screen_ GUARDED_BY(mutex_) = false;
};

// Forwards a stream to `next`, shows its progress, and ends it at Ctrl-C.
class ProgressSink final : public ops::ForwardingSink {
 public:
  using Fraction = std::function<std::optional<double>(const ops::Tally&)>;

  ProgressSink(ops::MemberSink& next, Progress& progress, Fraction fraction)
      : ForwardingSink(next), progress_(progress), fraction_(std::move(fraction)) {}

  Status add(const ops::Member& member) override;
  Status write(uint64_t offset, std::string_view bytes) override;
  Status poll() override;

 private:
  Progress& progress_;
  const Fraction fraction_;
  ops::Tally tally_;
};

// Estimates the fraction of the work that is done, weighing both files and bytes.
double fraction_of(const ops::Tally& done, const ops::Tally& whole);

}  // namespace bigdir::cli
