#pragma once

#include <string_view>

#include "fs/posix/store.h"

// Small rules that several families of operations share.
namespace bigdir::posix {

inline constexpr uint32_t kPermissionBits = ALLPERMS;

inline bool is_dots(std::string_view name) { return name == "." || name == ".."; }
// Whether it was made without a name, and has had none since.
inline bool is_draft(const Inode& file) { return file.attr.links == 0 && file.parent == kNoIno; }

// A directory in which names can be looked up and made: one that has not been removed.
Result<Inode> live_directory(ReadTransaction& tx, Ino ino);
// A file that has contents to read and write.
Result<Inode> regular_file(ReadTransaction& tx, Ino ino);

// These refuse a string that cannot be a name.
Result<std::optional<Entry>> find_entry(ReadTransaction& tx, const Inode& dir,
                                        std::string_view name);
Result<Entry> existing_entry(ReadTransaction& tx, const Inode& dir, std::string_view name);
// Also follows "." and "..".
Result<Inode> inode_named(ReadTransaction& tx, const Inode& dir, std::string_view name);
// What an entry of `dir` leads to. It is damage unless the two agree, so no walk meets a cycle.
Result<Inode> inode_of(ReadTransaction& tx, Ino dir, const Entry& entry);
Status check_absent(ReadTransaction& tx, const Inode& dir, std::string_view name);
// Follows parents from `dir` up to `ancestor`, the root or a removed directory, whichever is first.
Result<Inode> climb_to(ReadTransaction& tx, Inode dir, Ino ancestor);

inline void mark_modified(Inode& inode, Time now) { inode.attr.mtime = inode.attr.ctime = now; }

// What giving `child` an entry in `dir`, or taking it away, means for the two inodes. The child's
// own link count is left to the caller.
void note_arrival(Inode& dir, Inode& child, Time now);
void note_departure(Inode& dir, Inode& child, Time now);

}  // namespace bigdir::posix
