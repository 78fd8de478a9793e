#pragma once

#include "fs/volume/check/check.h"
#include "fs/volume/check/view.h"

namespace bigdir::check {

// Adds the problems of one view to a report.
class Findings {
 public:
  Findings(Report& report, View& view)
      : report_(report), view_(view), first_(report.problems.size()) {}

  void add(Ino ino, std::string message);
  void add(std::string message) { add(kNoIno, std::move(message)); }
  void add_mendable(std::string message) {
    ++report_.mendable_count;
    add(std::move(message));
  }
  void note(std::string message);
  // Gives the problems their paths. That takes a few scans of all entries, so it is done last.
  void name_paths();

 private:
  Report& report_;
  View& view_;
  const size_t first_;
};

// Counts work, and calls a Progress now and then.
class ProgressMeter {
 public:
  ProgressMeter(const Progress& progress, uint64_t total) : progress_(progress), total_(total) {}

  void count_inode() {
    ++done_;
    count_work();
  }
  void count_work() {
    if (progress_ && ++work_ % kWorkPerCall == 0) progress_(done_, std::max(done_, total_));
  }

 private:
  static constexpr uint64_t kWorkPerCall = 4096;

  const Progress& progress_;
  const uint64_t total_;
  uint64_t done_ = 0;
  uint64_t work_ = 0;
};

}  // namespace bigdir::check
