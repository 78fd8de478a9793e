#pragma once

#include <memory>

#include "bigdir/bigdir.h"

namespace bigdir {
inline namespace v2 {

// A file with a position, which gathers small writes: what Python's file objects stand on. The
// buffer is here, and not in Python, so that syncing the volume, closing it and ending the process
// all reach it, and a child of fork never writes it a second time.
//
// It throws as a File does, and a call that gave EINTR may be made again. Any thread may call if it
// is open for writing, and otherwise one at a time.
class Stream {
 public:
  // `flags` are those of Volume::open, and O_APPEND.
  Stream(const Volume& volume, std::string_view path, int flags);
  ~Stream();

  // Takes all of `bytes` if it can without waiting, or else none.
  bool try_write(std::string_view bytes);
  // Removes from `bytes` what it has taken, which is all unless it throws.
  void write(std::string_view& bytes);
  size_t read(std::span<char> into);
  // As lseek(2).
  uint64_t seek(int64_t offset, int whence);
  void truncate(uint64_t size);
  uint64_t size();
  // With `is_last`, what cannot be written is dropped, unless the error is EINTR.
  void flush(bool is_last);

 private:
  class State;
  const std::unique_ptr<State> state_;
};

}  // namespace v2
}  // namespace bigdir
