#pragma once

#include "engine/engine.h"
#include "fs/volume/name_index/run.h"
#include "fs/volume/name_index/summary.h"

namespace bigdir {

// Merges neighbouring runs into one, a slice at a time. It takes the engine's lock only to copy.
class RunMerge {
 public:
  // Takes `runs` from `first` on. With `purge` it begins with a scan of the entries, to leave out
  // the records of those that are gone.
  RunMerge(Engine& engine, Ino dir, std::span<const Run> runs, size_t first, uint32_t id,
           bool purge);

  // Does a few milliseconds of work, and returns whether there is more.
  Result<bool> advance();
  uint64_t names_left() const {
    return input_names_ - std::min(input_names_, builder_ ? builder_->run().names : 0);
  }
  // Adds each name that it keeps from now on to `summary`, which must outlive it.
  void summarize_in(Summary& summary) { summary_ = &summary; }
  // Null until the scan is over.
  RunBuilder* output() { return builder_ ? &*builder_ : nullptr; }

 private:
  struct Input {
    Run run;
    uint64_t next_bucket = 0;
    std::vector<IndexRecord> records;
    size_t next = 0;
  };

  Status scan_entries();
  size_t sieve_bit(Position position) const;
  Status refill(Input& input);
  // Passes on the records in `same_hash_`.
  Status flush_hash();

  Engine& engine_;
  const Ino dir_;
  const Run merged_;
  const uint64_t older_names_;
  const uint64_t input_names_;
  std::vector<Input> inputs_;
  std::optional<RunBuilder> builder_;
  Summary* summary_ = nullptr;
  std::vector<IndexRecord> same_hash_;

  // A bit for each position that may have an entry. Empty unless purging.
  std::vector<bool> sieve_;
  Position scanned_to_{};
  uint64_t live_names_ = 0;
};

}  // namespace bigdir
