#include "engine/backend/file/superblock_area.h"

#include <optional>

#include "base/codec.h"
#include "base/hash.h"

namespace bigdir {
namespace {

constexpr std::string_view kMagic =
    "\x89"
    "bigdir\n";
constexpr uint64_t kCopies = 2;
constexpr uint64_t kRecordBytes = kCopies * kSectorBytes;
constexpr uint64_t kAreaBytes = 2 * kRecordBytes;
static_assert(kAreaBytes <= kMinSegmentBytes);

std::optional<SuperblockRecord> decode_superblock_record(std::string_view sector) {
  Decoder in(sector);
  const bool has_magic = in.bytes(kMagic.size()) == kMagic;
  SuperblockRecord record;
  record.sequence = in.fixed(8);
  record.segment_bytes = in.fixed(4);
  record.superblock = in.bytes(in.fixed(4));
  const std::string_view covered = sector.substr(0, sector.size() - in.remaining());
  if (!has_magic || !checksum_matches(covered, in.fixed(8)) || !in.ok()) return std::nullopt;
  return is_segment_size(record.segment_bytes) ? std::optional(record) : std::nullopt;
}

}  // namespace

Result<SuperblockRecord> read_superblock_record(Disk& disk) {
  std::optional<SuperblockRecord> newest;
  std::optional<Error> unreadable;
  bool has_magic = false;
  bool truncated = false;
  uint64_t intact = 0;
  for (uint64_t offset = 0; offset < kAreaBytes; offset += kSectorBytes) {
    std::string sector(kSectorBytes, '\0');
    const Result<size_t> count = disk.read(offset, sector);
    if (!count.ok()) {
      // The other copy will do, but with neither the older record must not pass for the newest.
      if (unreadable && offset % kRecordBytes != 0) return count.error();
      unreadable = count.error();
      continue;
    }
    has_magic |= sector.starts_with(kMagic);
    truncated |= *count < kSectorBytes;
    std::optional<SuperblockRecord> record = decode_superblock_record(sector);
    intact += record ? 1 : 0;
    if (record && (!newest || record->sequence > newest->sequence)) newest = std::move(record);
  }
  if (has_magic && truncated) return Error(Error::kDamage, "the volume file is truncated");
  if (newest) {
    newest->damaged_copies = kAreaBytes / kSectorBytes - intact;
    return *newest;
  }
  if (unreadable) return *unreadable;
  if (has_magic) return Error(Error::kDamage, "every copy of the volume's superblock is damaged");
  return Error(EINVAL, "not a bigdir volume");
}

Status write_superblock_record(Disk& disk, const SuperblockRecord& record) {
  CHECK(record.superblock.size() <= kMaxSuperblockBytes);
  Encoder<kSectorBytes> out;
  out.bytes(kMagic);
  out.fixed(record.sequence, 8);
  out.fixed(record.segment_bytes, 4);
  out.fixed(record.superblock.size(), 4);
  out.bytes(record.superblock);
  out.fixed(checksum(out.view()), 8);

  // The first record fills the whole area, so that no volume is shorter than that.
  const bool first = record.sequence == 0;
  std::string sectors(first ? kAreaBytes : kRecordBytes, '\0');
  for (uint64_t offset = 0; offset < sectors.size(); offset += kSectorBytes) {
    out.view().copy(&sectors[offset], out.size());
  }
  return disk.write(record.sequence % 2 * kRecordBytes, sectors);
}

}  // namespace bigdir
