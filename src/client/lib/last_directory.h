#pragma once

#include <optional>

#include "fs/name.h"
#include "ops/path/paths.h"

namespace bigdir {

// Resolves the directories of a series of paths, once for each run that shares one.
class LastDirectory {
 public:
  explicit LastDirectory(const Paths& paths) : paths_(paths) {}

  // Nothing unless the path is a plain name in a directory that exists.
  Result<std::optional<Destination>> split(std::string_view path) {
    const auto [parent, name] = split_last_name(path);
    if (name.empty() || is_dots(name)) return std::nullopt;
    if (parent != path_) {
      const Result<Attr> found = paths_.directory(parent);
      if (found.gave_up()) return found.error();
      if (!found.ok()) return std::nullopt;
      path_ = parent;
      ino_ = found->ino;
    }
    return Destination{ino_, name};
  }

 private:
  const Paths& paths_;
  std::string_view path_;
  Ino ino_ = kRootIno;
};

}  // namespace bigdir
