#pragma once

#include "server/fuse/request.h"

namespace bigdir::fuse {

// The handle of a file that has no OpenFile, and is written around the kernel's cache.
inline constexpr uint64_t kDirectHandle = 1;

// The file that a data request is about. A filesystem that opens files is called through the
// request's handle. Any other is called by inode, so it needs no OPEN and no allocation.
class File {
 public:
  File(Request& request, fuse_ino_t ino, const fuse_file_info* info)
      : fs_(request.fs),
        ino_(Ino{ino}),
        is_direct_(info->fh == kDirectHandle),
        open_(is_direct_ ? nullptr : Handles<OpenFile>::get(info->fh)) {}

  Ino ino() const { return ino_; }
  bool is_direct() const { return is_direct_; }
  bool bypasses_page_cache() const {
    return is_direct_ || (open_ && open_->page_policy() == PagePolicy::kBypass);
  }

  Result<size_t> read(uint64_t offset, std::span<char> into) const {
    return open_ ? open_->read(offset, into) : fs_.read(ino_, offset, into);
  }
  Result<size_t> write(uint64_t offset, std::string_view bytes) const {
    return open_ ? open_->write(offset, bytes) : fs_.write(kKernelCaller, ino_, offset, bytes);
  }
  // `end` is the kernel's idea of the size, which is wrong if another machine has appended.
  Result<size_t> append(uint64_t end, std::string_view bytes) const {
    return open_ ? open_->append(bytes) : write(end, bytes);
  }
  Result<uint64_t> copy_range(const File& to, const CopyRange& range) const {
    return open_ ? open_->copy_range(*to.open_, range)
                 : fs_.copy_range(kKernelCaller, ino_, to.ino_, range);
  }
  Status fallocate(int mode, uint64_t offset, uint64_t length) const {
    return open_ ? open_->fallocate(mode, offset, length)
                 : fs_.fallocate(kKernelCaller, ino_, mode, offset, length);
  }
  Result<uint64_t> seek(uint64_t offset, Seek what) const {
    return open_ ? open_->seek(offset, what) : fs_.seek(ino_, offset, what);
  }
  Status sync(bool data_only) const { return open_ ? open_->sync(data_only) : fs_.sync(ino_); }

 private:
  Filesystem& fs_;
  const Ino ino_;
  const bool is_direct_;
  OpenFile* const open_;
};

}  // namespace bigdir::fuse
