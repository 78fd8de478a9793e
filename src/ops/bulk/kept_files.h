#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include "ops/bulk/member.h"
#include "ops/bulk/pattern.h"
#include "ops/path/paths.h"

namespace bigdir::ops {

// The files of a place that an import has made, or found up to date. Inode numbers are dense, so
// most take a few bits. A file with several links may lose some, so there each name takes a hash.
class KeptFiles {
 public:
  void keep(Ino dir, std::string_view name, const Attr& attr);
  void keep_inode(Ino ino) { inodes_[raw(ino) / 64] |= uint64_t{1} << raw(ino) % 64; }
  void keep_name(Ino dir, std::string_view name);
  bool contains(Ino dir, std::string_view name, Ino ino) const;

  // Removes everything else below the root of `paths`, but for what is `spared` and the directories
  // that lead to it. Those that stay keep their mtime.
  Status remove_rest(const Paths& paths, const Exclusions& spared, Problems& problems) const;

 private:
  absl::btree_map<uint64_t, uint64_t> inodes_;
  absl::btree_set<uint64_t> names_;
};

}  // namespace bigdir::ops
