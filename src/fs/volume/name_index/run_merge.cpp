#include "fs/volume/name_index/run_merge.h"

#include <algorithm>

namespace bigdir {
namespace {

constexpr uint64_t kRecordsPerSlice = 32768;
constexpr uint64_t kEntriesPerLock = 4096;
constexpr uint64_t kBucketsPerLock = 16;
constexpr uint64_t kMaxSieveBits = uint64_t{1} << 29;
// This many records with one hash suggest a name that is created and deleted repeatedly.
constexpr size_t kSuspectRecords = 4;

}  // namespace

RunMerge::RunMerge(Engine& engine, Ino dir, std::span<const Run> runs, size_t first, uint32_t id,
                   bool purge)
    : engine_(engine),
      dir_(dir),
      merged_{id, runs[first].first, runs.back().end},
      older_names_(names_in(runs.first(first))),
      input_names_(names_in(runs.subspan(first))),
      scanned_to_(merged_.first) {
  for (const Run& run : runs.subspan(first)) inputs_.push_back({run});
  if (purge) {
    sieve_.resize(
        std::min({raw(merged_.end) - raw(merged_.first), 4 * input_names_ + 1, kMaxSieveBits}));
  } else {
    builder_.emplace(dir_, merged_, input_names_, older_names_);
  }
}

size_t RunMerge::sieve_bit(Position position) const {
  const uint64_t distance = raw(position) - raw(merged_.first);
  if (sieve_.size() == raw(merged_.end) - raw(merged_.first)) return distance;
  // Positions share bits. That lets a few dead records through, which does no harm.
  return __uint128_t{distance * 0x9e3779b97f4a7c15} * sieve_.size() >> 64;
}

Status RunMerge::scan_entries() {
  uint64_t passed = 0;
  TRY(engine_.view([&](kv::ReadTransaction& tx) {
    return tx.scan({entry_key(dir_, scanned_to_), entry_key(dir_, merged_.end)},
                   [&](Key key, std::string_view /*value*/) -> Result<bool> {
                     sieve_[sieve_bit(Position{key.offset})] = true;
                     scanned_to_ = Position{key.offset + 1};
                     return ++passed < kEntriesPerLock;
                   });
  }));
  live_names_ += passed;
  if (passed == kEntriesPerLock) return {};
  uint64_t most_names = live_names_;
  if (sieve_.size() < raw(merged_.end) - raw(merged_.first)) {
    most_names += __uint128_t{input_names_} * live_names_ / sieve_.size();
  }
  builder_.emplace(dir_, merged_, std::min(most_names, input_names_), older_names_);
  return {};
}

Status RunMerge::refill(Input& input) {
  input.records.clear();
  input.next = 0;
  const uint64_t buckets = input.run.shards * kBucketsPerShard;
  while (input.records.empty() && input.next_bucket < buckets) {
    const uint64_t end = std::min(input.next_bucket + kBucketsPerLock, buckets);
    std::string bytes;
    TRY(engine_.view([&](kv::ReadTransaction& tx) -> Status {
      for (; input.next_bucket < end; ++input.next_bucket) {
        bytes.append(TRY(get_index_record(tx, input.run.bucket_key(dir_, input.next_bucket))));
      }
      return {};
    }));
    TRY(input.run.decode_bucket(bytes, std::nullopt, input.records));
    // Otherwise a few records could call for any amount of output.
    if (std::ranges::any_of(input.records, [&](IndexRecord record) {
          return input.run.bucket_of(record.hash) >= end;
        })) {
      return damaged("name index: a name is out of place");
    }
    if (sieve_.empty()) continue;
    std::erase_if(input.records,
                  [&](IndexRecord record) { return !sieve_[sieve_bit(record.position)]; });
  }
  return {};
}

Result<bool> RunMerge::advance() {
  if (!builder_) {
    TRY(scan_entries());
    return true;
  }
  for (uint64_t count = 0; count < kRecordsPerSlice; ++count) {
    Input* least = nullptr;
    NameHash least_hash{~uint64_t{0}};
    for (Input& input : inputs_) {
      if (input.next == input.records.size()) TRY(refill(input));
      if (input.records.empty()) continue;
      const NameHash hash = input.records[input.next].hash;
      least = hash < least_hash ? &input : least;
      least_hash = std::min(hash, least_hash);
    }
    if (!same_hash_.empty() && same_hash_.front().hash != least_hash) TRY(flush_hash());
    if (least == nullptr) {
      TRY(builder_->finish());
      return false;
    }
    same_hash_.push_back(least->records[least->next++]);
  }
  return true;
}

Status RunMerge::flush_hash() {
  for (const IndexRecord& record : same_hash_) {
    bool is_live = true;
    if (same_hash_.size() >= kSuspectRecords) {
      TRY(engine_.view([&](kv::ReadTransaction& tx) -> Status {
        is_live = TRY(tx.get(entry_key(dir_, record.position))).has_value();
        return {};
      }));
    }
    if (!is_live) continue;
    TRY(builder_->add(record));
    if (summary_ != nullptr) summary_->add(record.hash);
  }
  same_hash_.clear();
  return {};
}

}  // namespace bigdir
