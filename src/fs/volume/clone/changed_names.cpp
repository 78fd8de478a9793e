#include "fs/volume/clone/changed_names.h"

#include "engine/diff.h"
#include "fs/volume/paths.h"
#include "fs/volume/records.h"

namespace bigdir::cloning {

Result<ChangedNames> find_changed_names(Volume& base, Volume& clone, Ino first_new) {
  using Value = std::optional<std::string_view>;
  const auto compare = [&](RecordKind kind, DifferenceVisitor visit) {
    return for_each_difference(base.engine(), clone.engine(),
                               {record_key(kind, kNoIno), record_key(kind, first_new)}, visit);
  };
  PathFinder paths(clone);
  ChangedNames names;
  absl::flat_hash_set<Ino> changed;
  TRY(compare(RecordKind::kEntry, [&](Key key, Value before, Value after) -> Status {
    const Ino dir{key.object()};
    changed.insert(dir);
    if (before) {
      const Entry entry = TRY(decode_entry(key, *before));
      names[dir][std::string(entry.name)].before = entry.ino;
    }
    if (after) {
      const Entry entry = TRY(decode_entry(key, *after));
      names[dir][std::string(entry.name)].after = entry.ino;
    }
    return {};
  }));
  for (const RecordKind kind : {RecordKind::kInode, RecordKind::kProperty, RecordKind::kPage}) {
    TRY(compare(kind, [&](Key key, Value /*before*/, Value /*after*/) {
      changed.insert(Ino{key.object()});
      return Status();
    }));
  }

  if (!changed.empty() && !TRY(paths.knows_names())) TRY(paths.search_for(changed));
  std::vector<Ino> pending(changed.begin(), changed.end());
  std::ranges::sort(pending, std::greater());
  while (!pending.empty()) {
    const std::optional<Inode> inode = TRY(paths.inode(pending.back()));
    pending.pop_back();
    if (!inode) continue;
    for (const NameIn& name : TRY(paths.names_of(*inode))) {
      names[name.dir].try_emplace(name.name, NameChange{inode->ino(), inode->ino()});
      if (changed.insert(name.dir).second) pending.push_back(name.dir);
    }
  }
  return names;
}

}  // namespace bigdir::cloning
