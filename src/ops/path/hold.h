#pragma once

#include "fs/filesystem.h"

namespace bigdir {

// Takes over one hold on an inode, and releases it in the end.
class Hold {
 public:
  Hold(Filesystem& fs, Ino ino) : fs_(fs), ino_(ino) {}
  Hold(Hold&& other) noexcept : fs_(other.fs_), ino_(std::exchange(other.ino_, kNoIno)) {}
  ~Hold() {
    if (ino_ != kNoIno) fs_.forget(ino_, 1);
  }

  Ino ino() const { return ino_; }

 private:
  Filesystem& fs_;
  Ino ino_;
};

// Writes all of `bytes` to a held file, or fails. It moves `offset` and `bytes` on as it goes.
Status write_onward(Filesystem& fs, Ino file, uint64_t& offset, std::string_view& bytes);

inline Status write_fully(Filesystem& fs, Ino file, uint64_t offset, std::string_view bytes) {
  return write_onward(fs, file, offset, bytes);
}

}  // namespace bigdir
