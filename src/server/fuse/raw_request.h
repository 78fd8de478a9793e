#pragma once

#include <span>

#include "fs/types.h"

namespace bigdir::fuse {

inline constexpr uint32_t kTmpfileOpcode = 51;  // FUSE_TMPFILE, which older headers lack.

// The bytes of the request that this thread is serving, for what libfuse 3.14 does not pass on.
// The same path is used with later releases.
class RawRequest {
 public:
  // Also turns a TMPFILE into a CREATE with O_TMPFILE, which is laid out and answered alike, and
  // the kernel's number for the root of the mount into `root`.
  RawRequest(std::span<char> bytes, Ino root);
  ~RawRequest();
  RawRequest(const RawRequest&) = delete;
  RawRequest& operator=(const RawRequest&) = delete;

  // For a WRITE or a SETATTR: whether the kernel wants the file's set-id bits cleared.
  static bool clears_set_id();
  // Whether this thread serves a request for which the kernel may keep pages locked, or their
  // write-back suspended. To invalidate those pages would deadlock.
  static bool may_block_pages();
};

}  // namespace bigdir::fuse
