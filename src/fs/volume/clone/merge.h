#pragma once

#include "engine/engine.h"
#include "fs/local_filesystem.h"
#include "fs/volume/clone/merge_report.h"
#include "fs/volume/volume.h"

namespace bigdir::cloning {

// A volume that is open for writing, and the rules of POSIX over it.
struct OpenParent {
  LocalFilesystem& fs;
  Volume& volume;
  VolumeOptions options;
  Environment& environment;
  // With its writeback cache the kernel takes no size from here, so a file that changes is
  // replaced.
  bool kernel_owns_sizes = false;

  Writer& writer() const { return *volume.engine().writer(); }
  Backend& backend() const { return volume.engine().backend(); }
};

// Applies the changes that `clone` has in the state of `superblock`, and notes that in its pin, in
// one commit. `clone` is without its parent. Others may be using the volume.
Result<MergeReport> merge_into(const OpenParent& parent, const PinnedState& pinned, Backend& clone,
                               const Superblock& superblock, Prefer prefer);

}  // namespace bigdir::cloning
