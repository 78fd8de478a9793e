#pragma once

#include <memory>

#include "bigdir/bigdir.h"

namespace bigdir {
inline namespace v2 {

// A file with a position and a write buffer, under Python's file objects. The buffer is here, and
// not in Python, so that syncing the volume, closing it and ending the process all reach it, and a
// child of fork never writes it a second time.
//
// It throws as a File does, and a call that gave EINTR may be made again. Any thread may call if it
// is open for writing, and otherwise one at a time.
class Stream {
 public:
  // `flags` are those of Volume::open, and O_APPEND.
  static std::unique_ptr<Stream> open(const Volume& volume, std::string_view path, int flags);
  virtual ~Stream() = default;

  // Buffers all of `bytes` if it can without waiting, or else none.
  virtual bool try_write(std::string_view bytes) = 0;
  // Advances `bytes` past what it has accepted, which is all unless it throws.
  virtual void write(std::string_view& bytes) = 0;
  virtual size_t read(std::span<char> into) = 0;
  // As lseek(2).
  virtual uint64_t seek(int64_t offset, int whence) = 0;
  virtual void truncate(uint64_t size) = 0;
  virtual uint64_t size() = 0;
  // With `is_last`, what cannot be written is dropped, unless the error is EINTR.
  virtual void flush(bool is_last) = 0;
};

}  // namespace v2
}  // namespace bigdir
