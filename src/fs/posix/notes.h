#pragma once

#include "base/codec.h"
#include "fs/posix/store.h"
#include "fs/totals.h"

// What the notes of a store say. docs/internals/format.md has the bytes.

namespace bigdir::posix {

// The notes that are about no file. Each list but the first has a note for some directories.
enum class NoteList : uint8_t {
  kCounted,  // One note, without which totals and further names cannot be trusted.
  kQuota,
  kUnfolded,  // How its totals have changed since they were last folded.
  kFolded,    // Its totals, as far as they are part of its parent's.
};

inline constexpr int kNoteListShift = 56;

constexpr NoteKey note_key(NoteList list, Ino dir = kNoIno) {
  return {kNoIno, uint64_t{raw(list)} << kNoteListShift | raw(dir)};
}
constexpr Ino directory_of(NoteKey key) {
  return Ino{key.number & ((uint64_t{1} << kNoteListShift) - 1)};
}
constexpr NoteRange all_in(NoteList list) {
  return {note_key(list), note_key(static_cast<NoteList>(raw(list) + 1))};
}
constexpr NoteRange only(NoteKey key) { return {key, {key.file, key.number + 1}}; }

// Where a name is.
struct Link {
  Ino dir = kNoIno;
  Position position{};

  friend bool operator==(const Link&, const Link&) = default;
};

// A file has a note for each name but the one in its inode. Two of them get the same number only
// if the distances between their directories and between their positions multiply to about 2^61.
constexpr NoteKey further_name_key(Ino file, Link link) {
  constexpr uint64_t kGoldenRatio = 0x4f1bbcdcbfa53e0b;  // Its fraction, of 2^63.
  return {file, (raw(link.dir) * kGoldenRatio + raw(link.position)) & INT64_MAX};
}
constexpr NoteRange further_names_of(Ino file) { return {{file, 0}, {Ino{raw(file) + 1}, 0}}; }
inline constexpr NoteRange kAllFurtherNames{{kRootIno, 0}, {Ino{uint64_t{1} << 55}, 0}};

// What an inode adds to the totals of the directory that it is in. A directory's size is part of
// its own totals, so that a new name changes only those.
inline Totals weight_of(const Attr& attr) {
  if (attr.is_directory()) return {.directories = 1};
  return {.apparent_bytes = attr.size, .blocks = attr.blocks, .files = 1};
}

using NoteBytes = Encoder<5 * kMaxNumberBytes>;

// Always of one length, so that a store can overwrite it where it lies.
inline std::string_view encode_unfolded(const Totals& change) {
  static_assert(sizeof change == 5 * sizeof(uint64_t));
  return {reinterpret_cast<const char*>(&change), sizeof change};
}
NoteBytes encode_folded(const Totals& totals);
NoteBytes encode_link(Link link);
NoteBytes encode_quota(const Quota& quota);

Result<Totals> decode_unfolded(std::string_view note);
Result<Totals> decode_folded(std::string_view note);
Result<Link> decode_link(std::string_view note);
Result<Quota> decode_quota(std::string_view note);

Result<bool> has_note(ReadTransaction& tx, NoteKey key);
Result<Totals> folded_totals(ReadTransaction& tx, Ino dir);

}  // namespace bigdir::posix
