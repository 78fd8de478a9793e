#pragma once

#include "fs/volume/name_index/run.h"

namespace bigdir {

// Turns records, given in order of hash, into the stored records of a run.
class RunBuilder {
 public:
  struct Item {
    Key key;
    std::string value;
  };

  // `run` lacks only its size. `most_names` is how many it may get, and `older_names` how many the
  // runs before it hold.
  RunBuilder(Ino dir, Run run, uint64_t most_names, uint64_t older_names);

  // Fails only on records that are out of order or too crowded, which a sound input never has.
  Status add(IndexRecord record) {
    if (run_.bucket_of(record.hash) != bucket_) TRY(move_to(run_.bucket_of(record.hash)));
    records_.push_back(record);
    Filter::Bits(record.hash)
        .add_to(filter_.blocks[run_.filter_block_of(record.hash) % Filter::kBlocks]);
    return {};
  }
  Status finish() { return move_to(run_.shards * kBucketsPerShard); }

  const Run& run() const { return run_; }
  // What is ready to be stored. The caller clears it.
  std::vector<Item>& items() { return items_; }

 private:
  Status move_to(uint64_t bucket);

  const Ino dir_;
  Run run_;
  uint64_t bucket_ = 0;
  std::vector<IndexRecord> records_;
  Filter filter_;
  std::vector<Item> items_;
};

}  // namespace bigdir
