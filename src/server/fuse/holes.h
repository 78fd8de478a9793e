#pragma once

#include "server/fuse/context.h"

namespace bigdir::fuse {

// Serves SEEK_DATA and SEEK_HOLE. The kernel leaves its dirty pages out of that, so nothing is
// called a hole before they have been collected there. Its pages of known data stay cached.
class HoleFinder {
 public:
  // `file` is null unless the filesystem is a shared one.
  HoleFinder(Context& context, Ino ino, OpenFile* file)
      : context_(context), ino_(ino), file_(file) {}

  Result<uint64_t> seek(uint64_t offset, Seek what) const;

 private:
  Result<uint64_t> seek_stored(uint64_t offset, Seek what) const;
  // Collects the pages of the stored hole at `start`. True if data follows it.
  Result<bool> collect_hole(uint64_t start) const;

  Context& context_;
  const Ino ino_;
  OpenFile* const file_;
};

}  // namespace bigdir::fuse
