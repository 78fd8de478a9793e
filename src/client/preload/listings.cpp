#include "client/preload/listings.h"

#include <algorithm>

#include "base/prefetch.h"

namespace bigdir::preload {
namespace {

uint64_t last_batch_entries = 0;
uint64_t stats_since_batch = 0;

// Returns how many entries there are. `stats` is null, or has one for each.
uint64_t take_in(std::string_view records, const bypass::Stat* stats, PathKey dir, uint64_t epoch) {
  uint64_t entries = 0;
  while (!records.empty()) {
    // A few at a time, so that their cache misses overlap.
    std::array<PathKey, 16> keys;
    size_t count = 0;
    for (; count < keys.size() && !records.empty(); ++count) {
      const auto* record = reinterpret_cast<const bypass::Dirent*>(records.data());
      if (stats != nullptr) {
        prefetch_stat(keys[count] = dir.with(records.data() + sizeof *record));
        prefetch_line(&stats[entries + count].ino);
        prefetch_line(&stats[entries + count].seconds);
      }
      records.remove_prefix(record->bytes);
    }
    for (size_t i = 0; i < count && stats != nullptr; ++i) {
      if (stats[entries + i].ino != 0) remember_stat(keys[i], epoch, stats[entries + i]);
    }
    entries += count;
  }
  return entries;
}

}  // namespace

void note_stat_by_name() { ++stats_since_batch; }

Outcome list_directory(File& directory, uint64_t& offset, char* buffer, size_t room) {
  Connection& connection = *directory.connection;
  const bool wants_stats = 2 * stats_since_batch > last_batch_entries;
  const uint64_t epoch = connection.epoch();
  const Reply& reply = connection.call({.op = Op::kList,
                                        .handle = directory.handle(),
                                        .flags = wants_stats ? 1 : 0,
                                        .offset = offset,
                                        .length = room});
  if (reply.is_declined) return std::nullopt;
  if (reply.result <= 0) return reply.result;
  const std::string_view records(connection.data(), reply.result);
  if (!bigdir_copy(buffer, records.data(), records.size())) return -EFAULT;
  offset = reply.offset;
  const auto* stats = reinterpret_cast<const bypass::Stat*>(records.data() + records.size());
  last_batch_entries = take_in(records, wants_stats && reply.is_cacheable ? stats : nullptr,
                               directory.key(epoch), epoch);
  stats_since_batch = 0;
  return reply.result;
}

}  // namespace bigdir::preload
