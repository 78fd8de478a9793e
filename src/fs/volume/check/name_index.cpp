#include "fs/volume/check/name_index.h"

namespace bigdir::check {
namespace {

constexpr uint64_t kMaxNotedBytes = 64 * kMiB;

}  // namespace

IndexCheck::IndexCheck(View& view, const Inode& dir, std::string_view manifest)
    : view_(view),
      dir_(dir),
      manifest_(decode_manifest(manifest)),
      key_(Environment::system().random()) {}

uint64_t IndexCheck::hash(IndexRecord record) const {
  return keyed_hash({reinterpret_cast<const char*>(&record), sizeof record}, key_);
}

void IndexCheck::count_entry(const Entry& entry) {
  if (!manifest_.ok() || entry.position >= manifest_->mark()) return;
  sum_ += hash({name_hash(entry.name, view_.counters()[kHashKey]), entry.position});
  if (live_.memory_bytes() > kMaxNotedBytes) return;
  live_.insert(raw(entry.position));
  noted_to_ = entry.position;
}

Result<bool> IndexCheck::is_live(Position position) {
  if (position <= noted_to_) return live_.contains(raw(position));
  return TRY(view_.get(entry_key(dir_.ino(), position))).has_value();
}

Status IndexCheck::finish() {
  if (!manifest_.ok()) return manifest_.error();
  if (manifest_->mark() > end_position(dir_)) return damaged("name index: it covers too much");
  for (const Run& run : manifest_->runs) {
    // An index that cannot be read is rebuilt, and the loss of its node is reported elsewhere.
    if (Status checked = check_run(run); !checked.ok()) return is_unreadable_ ? Status() : checked;
  }
  return sum_ == 0 ? Status() : damaged("name index: it does not match the entries");
}

Result<std::string> IndexCheck::record_at(Key key) {
  const Result<std::optional<std::string_view>> stored = view_.get(key);
  is_unreadable_ = !stored.ok();
  const std::optional<std::string_view> value = TRY(stored);
  if (!value) return damaged("name index: a record is missing");
  return std::string(*value);
}

Status IndexCheck::check_run(const Run& run) {
  uint64_t names = 0;
  Filter filter;
  std::vector<IndexRecord> records;
  for (uint64_t bucket = 0; bucket < run.shards * kBucketsPerShard; ++bucket) {
    if (bucket % kBucketsPerShard == 0) {
      const std::string stored =
          TRY(record_at(run.filter_key(dir_.ino(), bucket / kBucketsPerShard)));
      if (stored.size() != sizeof filter) return damaged("name index: a filter has the wrong size");
      std::memcpy(filter.blocks.data(), stored.data(), sizeof filter);
    }
    records.clear();
    TRY(run.decode_bucket(TRY(record_at(run.bucket_key(dir_.ino(), bucket))), std::nullopt,
                          records));
    names += records.size();
    const auto can_be_found = [&](IndexRecord record) {
      const Filter::Block& bits = filter.blocks[run.filter_block_of(record.hash) % Filter::kBlocks];
      return run.bucket_of(record.hash) == bucket && Filter::Bits(record.hash).are_in(bits);
    };
    if (!std::ranges::is_sorted(records, {}, &IndexRecord::hash) ||
        !std::ranges::all_of(records, can_be_found)) {
      return damaged("name index: a name is out of place");
    }
    for (const IndexRecord& record : records) {
      if (TRY(is_live(record.position))) sum_ -= hash(record);
    }
  }
  return names == run.names ? Status() : damaged("name index: a run has the wrong size");
}

}  // namespace bigdir::check
