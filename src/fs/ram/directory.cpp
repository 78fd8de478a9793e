#include "fs/ram/directory.h"

#include <algorithm>
#include <array>
#include <cstddef>

#include "base/hash.h"

namespace bigdir::ram {
namespace {

// So many misses in a row mean that the small positions are nearly all taken.
constexpr int kAttemptsAtSmallPositions = 64;
constexpr int kLargePositionBits = 62;
constexpr size_t kListBatchEntries = 32;

// The position that the top `bits` of a hash stand for. The highest is left out: some programs
// take 2^31 - 1 for the end of a listing.
Position position_from(uint64_t hash, int bits) {
  const uint64_t count = uint64_t{1} << bits;
  const uint64_t value = (hash >> 1 >> (63 - bits)) + raw(kFirstNamePosition);
  const bool too_high = bits >= kPositionBits && value >= count - 1;
  return Position{too_high ? value - count / 2 : value};
}

}  // namespace

Position NameHasher::home_of(std::string_view name) const {
  return position_from(keyed_hash(name, key_), bits_);
}

Position NameHasher::alternative(int attempt) {
  return position_from(keyed_hash("alternative", key_ + ++draws_),
                       attempt < kAttemptsAtSmallPositions ? kPositionBits : kLargePositionBits);
}

// The name follows `name_bytes` in the same slot.
struct Directory::Record {
  Ino ino;
  Stamp birth;
  FileType type;
  uint8_t name_bytes;

  static size_t name_offset() { return offsetof(Record, name_bytes) + sizeof(name_bytes); }
  static size_t bytes_for(std::string_view name) {
    return std::max(sizeof(Record), name_offset() + name.size());
  }

  std::string_view name() const {
    return {reinterpret_cast<const char*>(this) + name_offset(), name_bytes};
  }
  Entry at(Position position) const { return {name(), position, ino, type}; }
};

std::optional<Entry> Directory::find(const NameHasher& hasher, std::string_view name) const {
  const auto try_at = [&](Position position) -> std::optional<Entry> {
    const auto found = entries_.find(position);
    if (found == entries_.end() || found->second->name() != name) return std::nullopt;
    return Entry{name, position, found->second->ino, found->second->type};
  };

  const Position home = hasher.home_of(name);
  if (auto entry = try_at(home)) return entry;
  for (auto line = displaced_.lower_bound({home, kListingStart});
       line != displaced_.end() && line->first == home; ++line) {
    if (auto entry = try_at(line->second)) return entry;
  }
  return std::nullopt;
}

Status Directory::list(Position after, Stamp horizon,
                       absl::FunctionRef<Result<bool>(std::span<const Entry>)> visit) const {
  std::array<Entry, kListBatchEntries> batch;
  for (auto next = entries_.upper_bound(after); next != entries_.end();) {
    auto end = next;
    for (size_t i = 0; i < batch.size() && end != entries_.end(); ++i, ++end) {
      prefetch_line_pair(end->second);
    }
    size_t count = 0;
    for (; next != end; ++next) {
      if (next->second->birth < horizon) batch[count++] = next->second->at(next->first);
    }
    if (!TRY(visit(std::span(batch).first(count)))) break;
  }
  return {};
}

Status Directory::list_subdirectories(Position after, EntryVisitor visit) const {
  for (auto next = subdirectories_.upper_bound(after); next != subdirectories_.end(); ++next) {
    if (!TRY(visit(entries_.at(*next)->at(*next)))) break;
  }
  return {};
}

Position Directory::add(NameHasher& hasher, std::string_view name, Ino ino, FileType type) {
  CHECK(name.size() <= kMaxNameBytes);
  char* slot = static_cast<char*>(heap().allocate(Record::bytes_for(name), alignof(Record)));
  auto* record = new (slot) Record{ino, next_stamp_, type, static_cast<uint8_t>(name.size())};
  name.copy(slot + Record::name_offset(), name.size());
  next_stamp_ = Stamp{raw(next_stamp_) + 1};

  const Position home = hasher.home_of(name);
  Position position = home;
  for (int attempt = 0; !entries_.try_emplace(position, record).second; ++attempt) {
    position = hasher.alternative(attempt);
  }
  if (position != home) displaced_.insert({home, position});
  if (type == FileType::kDirectory) subdirectories_.insert(position);
  return position;
}

void Directory::retarget(Position position, Ino ino, FileType type) {
  Record& record = *entries_.at(position);
  if (record.type == FileType::kDirectory) subdirectories_.erase(position);
  if (type == FileType::kDirectory) subdirectories_.insert(position);
  record.ino = ino;
  record.type = type;
}

void Directory::remove(const NameHasher& hasher, Position position) {
  const auto found = entries_.find(position);
  CHECK(found != entries_.end());
  Record* record = found->second;
  entries_.erase(found);

  const Position home = hasher.home_of(record->name());
  if (position != home) displaced_.erase({home, position});
  if (record->type == FileType::kDirectory) subdirectories_.erase(position);
  heap().deallocate(record, Record::bytes_for(record->name()), alignof(Record));
}

}  // namespace bigdir::ram
