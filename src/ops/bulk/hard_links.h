#pragma once

#include <map>
#include <string>

#include "fs/types.h"

namespace bigdir::ops {

// Remembers the first name of each file until all its links have been seen.
class HardLinks {
 public:
  // The earlier name of this file, or an empty string if `path` is its first.
  std::string earlier_name(uint64_t device, const Attr& attr, std::string_view path) {
    if (attr.links < 2 || attr.is_directory()) return {};
    const auto [known, is_new] =
        files_.try_emplace({device, attr.ino}, First{std::string(path), attr.links});
    std::string earlier = is_new ? "" : known->second.path;
    if (--known->second.names_left == 0) files_.erase(known);
    return earlier;
  }

 private:
  struct First {
    std::string path;
    uint32_t names_left;
  };

  std::map<std::pair<uint64_t, Ino>, First> files_;
};

}  // namespace bigdir::ops
