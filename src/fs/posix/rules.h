#pragma once

#include <string_view>
#include <vector>

#include "fs/filesystem.h"
#include "fs/name.h"
#include "fs/posix/store.h"

// Small rules that several families of operations share.
namespace bigdir::posix {

inline constexpr uint32_t kPermissionBits = ALLPERMS;

inline bool runs_as_group(uint32_t mode) { return (mode & S_ISGID) != 0 && (mode & S_IXGRP) != 0; }
inline bool is_chown(const AttrChange& change) {
  return change.uid || change.gid ||
         !(change.mode || change.size || change.atime || change.mtime || change.ctime);
}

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
// Follows parents from `dir` up to `ancestor`, the root or a removed directory, whichever is first.
Result<Inode> climb_to(ReadTransaction& tx, Inode dir, Ino ancestor);
// `dir` and its ancestors, up to the first that is a `goal`, the root, removed or lost.
Result<std::vector<Ino>> path_upwards(ReadTransaction& tx, Ino dir,
                                      absl::FunctionRef<bool(Ino)> is_goal);
// The lowest orphan beyond `after` that still has entries, or kNoIno.
Result<Ino> next_removed_tree(ReadTransaction& tx, Ino after);

inline void mark_modified(Inode& inode, Time now) { inode.attr.mtime = inode.attr.ctime = now; }

}  // namespace bigdir::posix
