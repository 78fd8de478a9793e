#pragma once

#include <string>
#include <vector>

#include "fs/posix/store.h"

namespace bigdir {

// Numbers the samples of a tree in a store that never changes, and holds none of their names.
//
// Positions in a directory are consecutive until something is removed, so one *run* usually covers
// a whole directory, and is known without listing it. Where they have gaps, or a pattern applies,
// the directory is listed once, and a run covers at least 64 samples. Any thread may call.
class SampleIndex {
 public:
  // The entry is valid during the call. After kRestart it is offered again.
  using Visitor = absl::FunctionRef<Status(ReadTransaction&, uint32_t directory, const Entry&)>;

  // `path` is that of the directory `top`.
  static Result<SampleIndex> build(Store& store, Ino top, std::string_view path,
                                   std::vector<std::string> patterns);

  uint64_t size() const { return size_; }
  // Empty, or with a final slash.
  const std::string& path_of(uint32_t directory) const { return directories_[directory].path; }
  // Visits the samples from `first` up to `end`.
  Status visit(Store& store, uint64_t first, uint64_t end, Visitor visitor) const;

 private:
  struct Parent {
    Ino ino;
    std::string path;
  };
  struct Run {
    Position after;  // The position before its first sample.
    uint64_t count = 0;
    bool has_gaps = false;
    uint32_t directory = 0;
    uint64_t first = 0;
  };
  class Survey;

  bool is_sample(const Entry& entry) const;
  Status visit_run(Store& store, const Run& run, uint64_t skip, uint64_t count,
                   Visitor visitor) const;

  std::vector<std::string> patterns_;
  std::vector<Parent> directories_;
  std::vector<Run> runs_;
  uint64_t size_ = 0;
};

}  // namespace bigdir
