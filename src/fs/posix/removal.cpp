// Taking names away, and the end of an inode's life.

#include <fmt/core.h>

#include "base/log.h"
#include "fs/posix/damage.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {

Status PosixFilesystem::unlink(Ino dir, std::string_view name) {
  return store_->update([&](WriteTransaction& tx) -> Status {
    Inode parent = TRY(attached_directory(tx, dir));
    if (is_dots(name)) return Error(EISDIR);
    const Entry entry = TRY(existing_entry(tx, parent, name));
    if (entry.type == FileType::kDirectory) return Error(EISDIR);
    return remove_name(tx, parent, entry);
  });
}

Status PosixFilesystem::rmdir(Ino dir, std::string_view name) {
  return store_->update([&](WriteTransaction& tx) -> Status {
    Inode parent = TRY(attached_directory(tx, dir));
    if (is_dots(name)) return Error(name == "." ? EINVAL : ENOTEMPTY);
    const Entry entry = TRY(existing_entry(tx, parent, name));
    if (entry.type != FileType::kDirectory) return Error(ENOTDIR);
    return remove_name(tx, parent, entry);
  });
}

Status PosixFilesystem::remove_name(WriteTransaction& tx, Inode& dir, const Entry& entry) {
  auto [child, state] = TRY(target_of(tx, dir, entry));
  if (TRY(has_entries(tx, child))) return Error(ENOTEMPTY);
  Mutator& changes = *TRY(tx.admit({.frees_space = true}));

  changes.remove_entry(dir, entry);
  note_departure(dir, child, environment_.now());
  changes.put(dir);
  if (state == Target::State::kSound) drop_link(changes, child);
  if (state == Target::State::kLost) changes.destroy(child);
  return {};
}

void PosixFilesystem::drop_link(Mutator& changes, Inode& inode) {
  if (!inode.attr.is_directory() && inode.attr.links > 1) {
    --inode.attr.links;
    changes.put(inode);
  } else if (references_.keep_as_orphan(inode.ino())) {
    inode.attr.links = 0;
    changes.put(inode);
    changes.add_orphan(inode.ino());
  } else {
    changes.destroy(inode);
  }
}

void PosixFilesystem::forget(Ino ino, uint64_t holds) {
  // With neither a name nor a reference, nothing can find it again before it is freed.
  if (references_.release(ino, holds)) (void)reclaim_orphan(ino);
}

Status PosixFilesystem::reclaim_orphan(Ino ino) {
  bool is_tree = false;
  bool is_sound = true;
  Status reclaimed = store_->update([&](WriteTransaction& tx) -> Status {
    const Inode orphan = TRY(tx.inode(ino));
    is_sound = orphan.attr.links == 0;
    if (!is_sound) return Error(EIO, "it is still in use");
    is_tree = orphan.entries > 0;
    if (is_tree) return {};
    Mutator& changes = *TRY(tx.admit({.frees_space = true}));
    changes.destroy(orphan);
    changes.remove_orphan(ino);
    return {};
  });
  if (!reclaimed.ok()) {
    log_line(
        fmt::format("cannot free deleted inode {}: {}", raw(ino), reclaimed.error().message()));
  }
  if (!is_sound || reclaimed.is(Error::kNoInode)) return {};
  // The reclaimer outlasts an outage, and copes with damage.
  if (is_tree || !reclaimed.ok()) reclaimer_.add_tree(ino);
  return ignoring_damage(reclaimed);
}

void PosixFilesystem::reclaim_all_orphans() {
  if (store_->read_only()) return;
  // Two failures in a row are an outage, in which each of the rest would wait for its timeout.
  int failures = 0;
  for (Ino last = kNoIno; failures < 2;) {
    const Result<Ino> next =
        store_->view([&](ReadTransaction& tx) { return tx.next_orphan(last); });
    if (!next.ok()) log_line(next.error().within("cannot look for deleted inodes").message());
    if (!next.ok() || *next <= last) return;
    last = *next;
    failures = reclaim_orphan(last).ok() ? 0 : failures + 1;
  }
}

}  // namespace bigdir::posix
