#pragma once

#include "fs/volume/check/links.h"

namespace bigdir::check {

// Verifies a directory against its entries, their inodes, its index and its ancestors.
void check_directory(View& view, const Inode& dir, LinkTally& links, Findings& findings,
                     Meter& meter);
// The same for the entries alone, where the directory's inode is lost.
void check_entries_alone(View& view, Ino dir, LinkTally& links, Findings& findings, Meter& meter);

// Follows parents upwards from `inode` while `go_on` agrees. Returns the last inode that it
// reached, which is on the cycle if they form one.
Inode climb(View& view, Inode inode, absl::FunctionRef<bool(const Inode& parent)> go_on);

}  // namespace bigdir::check
