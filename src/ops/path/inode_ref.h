#pragma once

#include "fs/filesystem.h"

namespace bigdir {

// Owns one lookup count of an inode.
class InodeRef {
 public:
  InodeRef(Filesystem& fs, Ino ino) : fs_(fs), ino_(ino) {}
  InodeRef(InodeRef&& other) noexcept : fs_(other.fs_), ino_(other.release()) {}
  ~InodeRef() {
    if (ino_ != kNoIno) fs_.forget(ino_, 1);
  }

  Ino ino() const { return ino_; }
  Ino release() { return std::exchange(ino_, kNoIno); }

 private:
  Filesystem& fs_;
  Ino ino_;
};

// Writes all of `bytes`, or fails. It advances `offset` and `bytes` past what it has written.
Status write_fully(Filesystem& fs, const Caller& caller, Ino file, uint64_t& offset,
                   std::string_view& bytes);

}  // namespace bigdir
