#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "fs/volume/name_index/name_table.h"
#include "fs/volume/records.h"

// A run is a directory's index for one stretch of positions: immutable, sorted by hash, and stored
// as records of the tree. It is cut by hash into shards, each with a filter and a few buckets, so
// that where a hash belongs is a matter of arithmetic.

namespace bigdir {

inline constexpr uint64_t kNamesPerShard = 2048;
inline constexpr uint64_t kBucketsPerShard = 8;

// A split-block Bloom filter. A test touches one cache line. It errs about once in 700 if the shard
// is full, and once in 25,000 if it is half full.
struct Filter {
  using Block = std::array<uint64_t, 4>;
  static constexpr uint64_t kBlocks = 128;

  // The bits that stand for one hash, which are the same in the block of any run.
  class Bits {
   public:
    explicit Bits(NameHash hash) {
      // The leading bits of the hash chose the block, so the rest must decide: mix them upwards.
      const uint64_t mixed = raw(hash) * 0x9e3779b97f4a7c15;
      const uint64_t pattern = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93 >> 24;
      // One bit in each half of each word.
#pragma GCC unroll 4
      for (size_t i = 0; i < bits_.size(); ++i) {
        const uint64_t pair = pattern >> 10 * i;
        bits_[i] = uint64_t{1} << (pair & 31) | uint64_t{1} << 32 << (pair >> 5 & 31);
      }
    }

    void add_to(Block& block) const {
      for (size_t i = 0; i < bits_.size(); ++i) block[i] |= bits_[i];
    }
    bool are_in(const Block& block) const {
      uint64_t absent = 0;
#pragma GCC unroll 4
      for (size_t i = 0; i < bits_.size(); ++i) absent |= bits_[i] & ~block[i];
      return absent == 0;
    }

   private:
    Block bits_{};
  };

  std::array<Block, kBlocks> blocks{};
};
static_assert(sizeof(Filter) == 4 * kKiB);

struct Run {
  uint32_t id = 0;
  Position first{};
  Position end{};
  uint64_t names = 0;
  uint64_t shards = 0;

  // Among all of the run's.
  uint64_t bucket_of(NameHash hash) const { return scale(hash, shards * kBucketsPerShard); }
  uint64_t filter_block_of(NameHash hash) const { return scale(hash, shards * Filter::kBlocks); }

  Key bucket_key(Ino dir, uint64_t bucket) const {
    return start_key(dir, id).at(uint64_t{id} << 32 | bucket);
  }
  Key filter_key(Ino dir, uint64_t shard) const { return bucket_key(dir, kFirstFilter + shard); }
  static Key start_key(Ino dir, uint64_t id) {
    return record_key(RecordKind::kIndex, dir, id << 32);
  }
  static KeyRange keys(Ino dir, uint64_t id) {
    return {start_key(dir, id), start_key(dir, id + 1)};
  }

  std::string encode_bucket(std::span<const IndexRecord> records) const;
  // Appends the records of a bucket: all of them, or those with one hash.
  Status decode_bucket(std::string_view value, std::optional<NameHash> only,
                       std::vector<IndexRecord>& records) const;

  static constexpr uint64_t kFirstFilter = uint64_t{1} << 31;

 private:
  size_t position_bytes() const { return width_of(raw(end) - raw(first)); }
};

uint64_t names_in(std::span<const Run> runs);

// Lists a directory's runs, oldest first. Together they cover its positions up to some mark.
// Records of runs that it does not list are left over from work that was cut short.
struct Manifest {
  static constexpr size_t kMaxRuns = 128;

  uint32_t next_id = 1;
  std::vector<Run> runs;

  static Key key(Ino dir) { return record_key(RecordKind::kIndex, dir); }
  Position mark() const { return runs.empty() ? kFirstNamePosition : runs.back().end; }
};

std::string encode_manifest(const Manifest& manifest);
Result<Manifest> decode_manifest(std::string_view value);

// A record of a run, which must be there.
Result<std::string_view> get_index_record(kv::ReadTransaction& tx, Key key);
Result<std::string_view> get_filter(kv::ReadTransaction& tx, Ino dir, const Run& run,
                                    uint64_t shard);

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
