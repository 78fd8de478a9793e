#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include "fs/volume/volume.h"

namespace bigdir::cloning {

// What a name leads to in the base and in the clone, or kNoIno.
struct NameChange {
  Ino before = kNoIno;
  Ino after = kNoIno;
};

// For the directories that both have: each name that differs, or has a difference below it.
using ChangedNames = absl::flat_hash_map<Ino, absl::btree_map<std::string, NameChange>>;

// It costs what differs. The inodes from `first_new` on are the clone's own.
Result<ChangedNames> find_changed_names(Volume& base, Volume& clone, Ino first_new);

}  // namespace bigdir::cloning
