#pragma once

#include <absl/container/inlined_vector.h>

#include <deque>
#include <map>

#include "fs/volume/clone/changed_names.h"
#include "fs/volume/clone/merge_report.h"
#include "fs/volume/clone/tree_reader.h"

namespace bigdir::cloning {

struct Sides {
  TreeReader base;
  TreeReader clone;
  TreeReader volume;
  Ino first_new;  // The clone and the volume give the numbers from here on to different files.
  bool may_update_in_place;
};

// What a merge will do to the volume. It holds names and numbers: the rest stays in the clone.
struct MergePlan {
  struct Name {
    size_t directory = 0;  // By its place in `directories`.
    std::string name;
  };

  struct Directory {
    Name name;
    Ino in_clone = kNoIno;
    Ino in_volume = kNoIno;  // Unless it is to be made.
    bool takes_attributes = false;
    bool takes_mtime = false;
  };

  // What the volume has under a name that is to go, or to lead elsewhere.
  struct Dropped {
    Name name;
    Ino ino = kNoIno;
    bool is_directory = false;
    Ino successor = kNoIno;  // In the clone.
  };

  struct File {
    enum class Way : uint8_t {
      kNew,      // The clone made it.
      kLinked,   // The volume has it as it is, and it only gains names.
      kUpdated,  // The volume's file of that number is changed.
      kCopied,   // That is gone, or must stay as it is under other names.
    };

    Way way = Way::kNew;
    absl::InlinedVector<Name, 1> names;
  };

  std::deque<Directory> directories;  // The root, and then each after its parent.
  std::deque<Dropped> dropped;
  absl::btree_map<Ino, File> files;  // By their numbers in the clone.
  uint64_t property_bytes = 0;
  bool has_xattrs = false;
  MergeReport report;
};

// The three-way merge by path that docs/manual/clones.md describes. The volume must not change.
Result<MergePlan> plan_merge(const Sides& sides, const ChangedNames& changed, Prefer prefer);

}  // namespace bigdir::cloning
