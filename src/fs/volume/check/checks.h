#pragma once

#include "fs/volume/check/links.h"

// The checks of one view, each in a file of its own.

namespace bigdir::check {

// Verifies the nodes of a view's tree, and that the usage table accounts for them and for their
// pages: exactly for the present tree, and by keeping their segments for a snapshot's.
// `usage_table` is null if it could not be read.
void check_space(View& view, const UsageTable* usage_table, Findings& findings,
                 ProgressMeter& meter);

// Whether the usage table keeps the block for the tree of that generation.
bool is_covered(const UsageTable& usage_table, const Pointer& block, Generation generation);
// As `read_block`. One bad copy out of two is a finding.
Result<Block> read_both_copies(Backend& backend, const Pointer& pointer, BlockKind kind,
                               std::string& buffer, Findings& findings);
void check_usage_nodes(Backend& backend, const Pointer& root, Findings& findings);
// Verifies, once, each block that snapshots have and the present tree has not. An error means that
// one of them has lost something.
Status check_snapshot_blocks(View& present, const UsageTable& usage_table, Findings& findings,
                             ProgressMeter& meter);

struct FileCounts {
  uint64_t directories = 0;
  uint64_t files = 0;
  uint64_t data_bytes = 0;
};

// Verifies every record of a view, each against the others, and every page. Pages that it shares
// with `sound`, if that is given, are not read again.
FileCounts check_files(View& view, View* sound, Findings& findings, ProgressMeter& meter);

// Verifies a directory against its entries, their inodes, its index and its ancestors.
void check_directory(View& view, const Inode& dir, LinkTally& links, Findings& findings,
                     ProgressMeter& meter);
// The same for the entries alone, where the directory's inode is lost.
void check_entries_alone(View& view, Ino dir, LinkTally& links, Findings& findings,
                         ProgressMeter& meter);

// Follows parents upwards from `inode` while `go_on` agrees. Returns the last inode that it
// reached, which is on the cycle if they form one.
Inode climb(View& view, Inode inode, absl::FunctionRef<bool(const Inode& parent)> go_on);

}  // namespace bigdir::check
