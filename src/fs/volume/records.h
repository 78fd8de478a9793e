#pragma once

#include "engine/transaction.h"
#include "fs/posix/store.h"

// How a filesystem is laid out in the engine's ordered map. docs/internals/format.md has the bytes.

namespace bigdir {

enum class RecordKind : uint8_t {
  kNote = 0,
  kInode = 1,
  kEntry = 2,
  kSubdirectory = 3,  // Repeats, without a value, the keys of the entries that are directories.
  kProperty = 4,
  kOrphan = 5,
  kIndex = 6,
  kPage = kPageKind,
};

// Below these, no number can run into the next kind or wrap.
inline constexpr uint64_t kInoLimit = Key::kMaxObject / 2;
inline constexpr uint64_t kPositionLimit = uint64_t{1} << 62;

constexpr Key record_key(RecordKind kind, Ino ino, uint64_t offset = 0) {
  return Key::of(raw(kind), raw(ino) & Key::kMaxObject, offset);
}
constexpr KeyRange all_records(RecordKind kind) {
  return {Key::of(raw(kind), 0, 0), Key::of(raw(kind) + 1, 0, 0)};
}
constexpr Key inode_key(Ino ino) { return record_key(RecordKind::kInode, ino); }
constexpr Key entry_key(Ino dir, Position position) {
  return record_key(RecordKind::kEntry, dir, raw(position));
}
constexpr Key page_key(Ino file, uint64_t page) {
  return record_key(RecordKind::kPage, file, page);
}
constexpr Key extent_key(Ino file, uint64_t extent) {
  return page_key(file, kFirstExtentOffset + extent);
}
// Which pages of its file a page's or an extent's record holds.
constexpr uint64_t first_page(Key key) {
  return is_extent(key) ? (key.offset - kFirstExtentOffset) * kPagesPerExtent : key.offset;
}
constexpr uint64_t page_count(Key key) { return is_extent(key) ? kPagesPerExtent : 1; }
constexpr Key note_record(NoteKey key) {
  return record_key(RecordKind::kNote, key.file, key.number);
}
constexpr Key orphan_key(Ino ino) { return record_key(RecordKind::kOrphan, kNoIno, raw(ino)); }

// How many entries a scan passes before it releases the lock for a moment.
inline constexpr uint64_t kEntriesPerScan = 8192;
// About what an empty file takes.
inline constexpr uint64_t kBytesPerInode = 64;

// A property is stored in pieces of this size, which are numbered.
inline constexpr uint64_t kPropertyPieceBytes = 2 * kKiB;
static_assert(kMaxPropertyBytes / kPropertyPieceBytes <= 1 << 8);

constexpr KeyRange property_range(Ino ino, Property which) {
  const Key first = record_key(RecordKind::kProperty, ino, uint64_t{raw(which)} << 8);
  return {first, first.at(first.offset + (1 << 8))};
}

// In a volume an entry's position is its birth stamp.
constexpr Position end_position(const Inode& dir) { return Position{raw(dir.next_stamp)}; }
constexpr Position next_position(Position position) { return Position{raw(position) + 1}; }

// The meaning of the engine's counters.
enum Counter : uint8_t { kNextIno, kInodeCount, kHashKey, kHoldsXattrs, kHasMerged };

constexpr bool has_sound_counters(const Counters& counters) {
  return counters[kNextIno] != 0 && counters[kNextIno] < kInoLimit / 2;
}

Encoder<16 * kMaxNumberBytes> encode_inode(const Inode& inode);
Result<Inode> decode_inode(Ino ino, std::string_view value);

Encoder<1 + kMaxNumberBytes + kMaxNameBytes> encode_entry(std::string_view name, Ino ino,
                                                          FileType type);
Result<Entry> decode_entry(Key key, std::string_view value);

// These are never stored.
Locator locator_of(const Pointer& page, uint32_t size, uint32_t view);
// It holds only until a follower moves on from this `State::view`.
uint32_t view_of(const Locator& locator);
Pointer page_of(const Locator& locator);

// The entry at `position`, if it has this name.
Result<std::optional<Entry>> entry_named(kv::ReadTransaction& tx, Ino dir, Position position,
                                         std::string_view name);
// Returns `damage`, which a scan of the entries has met, unless all of them can still be read. A
// lost range reaches to the next record, and so may include none of this directory's.
Status unless_entries_are_whole(kv::ReadTransaction& tx, const Inode& dir, const Error& damage);
// Whether the stored entry has this name. Much quicker than decoding it.
bool entry_has_name(std::string_view value, std::string_view name);

}  // namespace bigdir
