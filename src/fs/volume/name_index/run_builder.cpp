#include "fs/volume/name_index/run_builder.h"

namespace bigdir {

RunBuilder::RunBuilder(Ino dir, Run run, uint64_t most_names, uint64_t older_names)
    : dir_(dir), run_(run) {
  // Every run's filter errs equally often, but few runs take most of the memory. So the others get
  // shards that are half full, which costs little and removes most of the errors.
  const uint64_t per_shard = 8 * most_names <= older_names ? kNamesPerShard / 2 : kNamesPerShard;
  run_.shards = std::max<uint64_t>(divide_up(most_names, per_shard), 1);
}

Status RunBuilder::move_to(uint64_t bucket) {
  // A keyed hash never leaves so many buckets empty in a row.
  constexpr uint64_t kMaxGap = 4096;
  if (bucket < bucket_ || bucket - bucket_ > kMaxGap)
    return damaged("name index: it is out of order");
  while (bucket_ < bucket) {
    items_.push_back({run_.bucket_key(dir_, bucket_), run_.encode_bucket(records_)});
    if (items_.back().value.size() > kMaxValueBytes)
      return damaged("name index: a bucket is overfull");
    run_.names += records_.size();
    records_.clear();
    if (++bucket_ % kBucketsPerShard != 0) continue;
    items_.push_back({run_.filter_key(dir_, bucket_ / kBucketsPerShard - 1),
                      std::string(reinterpret_cast<const char*>(&filter_), sizeof filter_)});
    filter_ = {};
  }
  return {};
}

}  // namespace bigdir
