#pragma once

#include "client/cli/verb.h"
#include "fs/volume/check/check.h"

// What `check` and `salvage` have in common.

namespace bigdir::cli {

// Those of fsck(8).
inline constexpr int kExitDamaged = 4;
inline constexpr ExitCodes kFsckExitCodes{.failure = 8, .usage = 16};

// A line for each problem and note, then one that starts with `subject` and sums up.
std::string format_report_text(const Report& report, std::string_view subject);
std::string format_report_json(const Report& report);

// Keeps a percentage up to date on a terminal, and clears it at the end.
class InodeProgress {
 public:
  explicit InodeProgress(const Console& console) : console_(console) {}
  ~InodeProgress();

  void show(uint64_t done, uint64_t total);

 private:
  const Console& console_;
  Duration next_ = Environment::system().uptime() + std::chrono::seconds(1);
  bool shown_ = false;
};

}  // namespace bigdir::cli
