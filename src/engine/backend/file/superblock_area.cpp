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
// The smallest segments leave no room for far copies.
constexpr uint64_t kMinSegmentWithFarCopies = 2 * kMinSegmentBytes;

// The far copies are the last two sectors before the first slot.
uint64_t far_copy_offset(uint64_t segment_bytes, uint64_t sequence) {
  return segment_bytes - (2 - sequence % 2) * kSectorBytes;
}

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

// The newer of the two.
std::optional<SuperblockRecord> read_far_copies(Disk& disk, uint64_t segment_bytes) {
  std::optional<SuperblockRecord> newest;
  for (uint64_t parity = 0; parity < 2 && segment_bytes >= kMinSegmentWithFarCopies; ++parity) {
    std::string sector(kSectorBytes, '\0');
    if (!disk.read(far_copy_offset(segment_bytes, parity), sector).ok()) continue;
    std::optional<SuperblockRecord> record = decode_superblock_record(sector);
    if (!record || record->segment_bytes != segment_bytes) continue;
    if (!newest || record->sequence > newest->sequence) newest = std::move(record);
  }
  return newest;
}

Result<SuperblockRecord> read_near_copies(Disk& disk, bool direct) {
  std::string area(direct ? kAreaBytes : 0, '\0');
  const Result<size_t> at_once = direct ? disk.read_direct(0, area) : 0;
  const bool has_area = at_once.ok() && *at_once == kAreaBytes;

  std::optional<SuperblockRecord> newest;
  std::optional<Error> unreadable;
  bool has_magic = false;
  bool truncated = false;
  uint64_t intact = 0;
  for (uint64_t offset = 0; offset < kAreaBytes; offset += kSectorBytes) {
    std::string sector(kSectorBytes, '\0');
    const Result<size_t> count =
        has_area ? area.copy(sector.data(), kSectorBytes, offset) : disk.read(offset, sector);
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

}  // namespace

Result<SuperblockRecord> read_superblock_record(Disk& disk, bool direct) {
  Result<SuperblockRecord> near = read_near_copies(disk, direct);
  if (near.ok()) {
    if (near->damaged_copies == 0) return near;
    std::optional<SuperblockRecord> far = read_far_copies(disk, near->segment_bytes);
    if (!far || far->sequence <= near->sequence) return near;
    far->damaged_copies = near->damaged_copies;
    return *far;
  }
  // Smallest first, since beyond the true size lies the data of files, which may look like
  // anything.
  for (uint64_t size = kMinSegmentWithFarCopies; size <= kMaxSegmentBytes; size *= 2) {
    if (std::optional<SuperblockRecord> far = read_far_copies(disk, size)) {
      far->damaged_copies = kAreaBytes / kSectorBytes;
      near = read_near_copies(disk, direct);  // The host may only have been out of reach.
      return near.ok() ? near : *far;
    }
  }
  return near;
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
  TRY(disk.write(record.sequence % 2 * kRecordBytes, sectors));
  if (record.segment_bytes < kMinSegmentWithFarCopies) return {};
  const uint64_t far_offset = far_copy_offset(record.segment_bytes, record.sequence);
  sectors.resize(kSectorBytes);
  Status far = disk.write(far_offset, sectors);
  if (!is_lack_of_space(far.code())) return far;
  // Its first write needs space, and a volume on a full host must still mount. But a record that is
  // there must not grow old, or a writer that found only that one would free all that came after.
  sectors.assign(kSectorBytes, '\0');
  TRY(disk.read(far_offset, sectors));
  return decode_superblock_record(sectors) ? far : Status();
}

}  // namespace bigdir
