#pragma once

#include "fs/volume/check/number_set.h"
#include "fs/volume/check/view.h"
#include "fs/volume/name_index/run.h"

namespace bigdir::check {

// Verifies that a directory's stored runs lead to each entry that they cover. Both sides are read
// in their own order, and compared by the sums of their hashes.
class IndexCheck {
 public:
  IndexCheck(View& view, const Inode& dir, std::string_view manifest);

  void count_entry(const Entry& entry);
  // After all entries.
  Status finish();

 private:
  Status check_run(const Run& run);
  Result<std::string> record_at(Key key);
  Result<bool> is_live(Position position);
  uint64_t hash(IndexRecord record) const;

  View& view_;
  const Inode& dir_;
  const Result<Manifest> manifest_;
  const uint64_t key_;
  bool is_unreadable_ = false;
  uint64_t sum_ = 0;
  // The positions of the entries, up to `noted_to_`. Beyond that they are looked up.
  NumberSet live_;
  Position noted_to_{};
};

}  // namespace bigdir::check
