#include "fs/volume/name_index/run.h"

#include <algorithm>

namespace bigdir {
namespace {

constexpr size_t kHashBytes = kNameHashBits / 8;
constexpr uint64_t kShares = 256;

}  // namespace

std::string Run::encode_bucket(std::span<const IndexRecord> records) const {
  const size_t width = kHashBytes + position_bytes();
  std::string value(records.size() * width + sizeof(uint64_t), '\0');
  for (size_t at = 0; const IndexRecord& record : records) {
    const uint64_t distance = raw(record.position) - raw(first);
    std::memcpy(&value[at], &record.hash, sizeof record.hash);
    std::memcpy(&value[at + kHashBytes], &distance, sizeof distance);
    at += width;
  }
  value.resize(records.size() * width);
  return value;
}

Status Run::decode_bucket(std::string_view value, std::optional<NameHash> only,
                          std::vector<IndexRecord>& records) const {
  const size_t width = kHashBytes + position_bytes();
  if (value.size() % width != 0) return damaged("name index: a bucket has the wrong size");
  const auto hash_at = [&](size_t i) {
    return NameHash{Decoder(value.substr(i * width)).fixed(kHashBytes)};
  };
  const size_t count = value.size() / width;
  size_t index = 0;
  if (only) {
    // Hashes are spread evenly, so one's share of the bucket's range is within a few of its index.
    index = scale(*only, shards * kBucketsPerShard * kShares) % kShares * count / kShares;
    while (index > 0 && hash_at(index - 1) >= *only) --index;
    while (index < count && hash_at(index) < *only) ++index;
  }
  for (Decoder in(value.substr(index * width)); !in.done();) {
    const NameHash hash{in.fixed(kHashBytes)};
    const uint64_t distance = in.fixed(width - kHashBytes);
    if (only && hash != *only) break;
    if (distance >= raw(end) - raw(first)) return damaged("name index: a position is out of range");
    records.push_back({hash, Position{raw(first) + distance}});
  }
  return {};
}

uint64_t names_in(std::span<const Run> runs) {
  uint64_t names = 0;
  for (const Run& run : runs) names += run.names;
  return names;
}

std::string encode_manifest(const Manifest& manifest) {
  Encoder<(1 + 4 * Manifest::kMaxRuns) * kMaxNumberBytes> out;
  out.number(manifest.next_id);
  for (const Run& run : manifest.runs) {
    out.number(run.id);
    out.number(raw(run.end));
    out.number(run.names);
    out.number(run.shards);
  }
  return std::string(out.view());
}

Result<Manifest> decode_manifest(std::string_view value) {
  Decoder in(value);
  Manifest manifest{.next_id = static_cast<uint32_t>(in.number<int32_t>())};
  while (in.remaining() > 0) {
    const Run run{in.number<uint32_t>(), manifest.mark(), Position{in.number()}, in.number(),
                  in.number()};
    const bool repeats = std::ranges::count(manifest.runs, run.id, &Run::id) > 0;
    if (run.id == 0 || run.id >= manifest.next_id || repeats || run.end <= run.first ||
        run.shards == 0 || run.shards > Run::kFirstFilter / kBucketsPerShard ||
        run.names > 2 * run.shards * kNamesPerShard || manifest.runs.size() == Manifest::kMaxRuns) {
      in.fail();
    }
    manifest.runs.push_back(run);
  }
  if (!in.done() || manifest.next_id == 0) return damaged("name index: its list of runs");
  return manifest;
}

Result<std::string_view> get_index_record(kv::ReadTransaction& tx, Key key) {
  const std::optional<std::string_view> value = TRY(tx.get(key));
  if (!value) return damaged("name index: a record is missing");
  return *value;
}

Result<std::string_view> get_filter(kv::ReadTransaction& tx, Ino dir, const Run& run,
                                    uint64_t shard) {
  const std::string_view value = TRY(get_index_record(tx, run.filter_key(dir, shard)));
  if (value.size() != sizeof(Filter)) return damaged("name index: a filter has the wrong size");
  return value;
}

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
