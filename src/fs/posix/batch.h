#pragma once

#include <string>
#include <vector>

#include "fs/local_filesystem.h"

namespace bigdir::posix {

struct State;

// Changes that one thread makes while all others are kept out. While it exists, no quota refuses
// that thread, and its events wait: a subscriber may wait for the calls that are kept out.
class Batch {
 public:
  // `fs` is from `open_posix`.
  explicit Batch(LocalFilesystem& fs);
  // Raises the events and waits for their effect, so let the others in first.
  ~Batch();
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  // This thread's, or null.
  static Batch* current();
  void withhold(std::span<const Change> changes);

  // Has the subscriber write what it has cached of a file. Call it while others are still let in.
  void collect_writes(Ino ino);

  // Gives an inode that mode, owner, times and stored xattrs, whatever the rules say. A regular
  // file also gets the size and blocks, for which the caller has given it the pages.
  Status assign(Ino ino, const Attr& like, std::string_view xattrs);

 private:
  struct Withheld {
    Change::Kind kind;
    Ino ino;
    std::string name;
  };

  State& state_;
  std::vector<Withheld> withheld_;
};

}  // namespace bigdir::posix
