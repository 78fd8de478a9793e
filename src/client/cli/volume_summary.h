#pragma once

#include "fs/source/source.h"

namespace bigdir::cli {

struct VolumeSummary {
  uint32_t format = 0;
  bool is_compressed = false;
  uint64_t cap_bytes = 0;  // Zero for none.
  uint64_t inodes = 0;
  uint64_t stored_bytes = 0;  // What its file takes of the host's disk, or its objects of a bucket.
  uint64_t snapshots = 0;
  bool has_space_to_free = false;  // Removed files still count among the others.

  // Opens it for reading only.
  static Result<VolumeSummary> of(const Source& source);
};

}  // namespace bigdir::cli
