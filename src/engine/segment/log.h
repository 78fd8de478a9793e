#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/segment/stream.h"

namespace bigdir {

// A checkpoint drops the log once a memtable is full, so that bounds the log too.
inline constexpr uint64_t kMaxMemtableBytes = 64 * kMiB;
// Several times what the two memtables can log. A longer one is damage.
inline constexpr uint64_t kMaxLogBytes = 8 * kMaxMemtableBytes;

// The log is a string of bytes, cut into numbered blocks. Each points to the one before it, and the
// superblock points to the last, so there is never a doubt where it ends: a block that does not
// verify is damage, not a torn tail.
struct LogSpan {
  uint64_t first = 0;  // The first block that the tree does not yet include.
  uint64_t end = 0;
  Pointer last;

  uint64_t blocks() const { return end - first; }
};

// Appends the concatenation of `parts`.
Status append_log(LogSpan& log, std::span<const std::string_view> parts, Mirror streams,
                  uint64_t segment_bytes);

struct LogContents {
  std::string bytes;
  std::vector<WrittenSegment> written_segments;
};

Result<LogContents> read_log(Backend& backend, const LogSpan& log);

}  // namespace bigdir
