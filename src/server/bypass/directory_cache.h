#pragma once

#include <array>
#include <string>

#include "fs/types.h"

namespace bigdir::bypass {

// The directories that one client's last few paths have led through, with leave to search them.
class DirectoryCache {
 public:
  // kNoIno if it is not known.
  Ino find(Ino start, std::string_view path) const {
    for (const Known& known : known_) {
      if (known.start == start && known.path == path) return known.end;
    }
    return kNoIno;
  }
  void add(Ino start, std::string_view path, Ino end) {
    Known& oldest = known_[added_++ % known_.size()];
    oldest.start = start;
    oldest.path = path;
    oldest.end = end;
  }
  void clear() {
    for (Known& known : known_) known.start = kNoIno;
  }

 private:
  struct Known {
    Ino start = kNoIno;
    std::string path;
    Ino end = kNoIno;
  };

  std::array<Known, 4> known_;
  size_t added_ = 0;
};

}  // namespace bigdir::bypass
