// Taking names away, and the end of an inode's life.

#include <fmt/core.h>

#include "base/log.h"
#include "posix/posix_filesystem.h"
#include "posix/rules.h"

namespace bigdir::posix {
namespace {

// The file's space stays taken, since nothing says how much there is or who else uses it.
Status remove_damaged_name(Transaction& tx, Inode& dir, const Entry& entry, Time now) {
  TRY(tx.admit({.frees_space = true}));
  tx.remove_entry(dir, entry);
  mark_modified(dir, now);
  tx.put(dir);
  return {};
}

}  // namespace

Status PosixFilesystem::unlink(Ino dir, std::string_view name) {
  return store_->transact([&](Transaction& tx) -> Status {
    Inode parent = TRY(attached_directory(tx, dir));
    if (is_dots(name)) return Error(EISDIR);
    const Entry entry = TRY(existing_entry(tx, parent, name));
    if (entry.type == FileType::kDirectory) return Error(EISDIR);
    return remove_name(tx, parent, entry);
  });
}

Status PosixFilesystem::rmdir(Ino dir, std::string_view name) {
  return store_->transact([&](Transaction& tx) -> Status {
    Inode parent = TRY(attached_directory(tx, dir));
    if (is_dots(name)) return Error(name == "." ? EINVAL : ENOTEMPTY);
    const Entry entry = TRY(existing_entry(tx, parent, name));
    if (entry.type != FileType::kDirectory) return Error(ENOTDIR);
    return remove_name(tx, parent, entry);
  });
}

Status PosixFilesystem::remove_name(Transaction& tx, Inode& dir, const Entry& entry) {
  Result<Inode> found = inode_of(tx, dir.ino(), entry);
  if (!found.ok() && found.error().is_damage() && entry.type != FileType::kDirectory) {
    return remove_damaged_name(tx, dir, entry, environment_.now());
  }
  Inode child = TRY(std::move(found));
  if (child.entries > 0) return Error(ENOTEMPTY);
  TRY(tx.admit({.frees_space = true}));

  tx.remove_entry(dir, entry);
  note_departure(dir, child, environment_.now());
  tx.put(dir);
  drop_link(tx, child);
  return {};
}

void PosixFilesystem::drop_link(Transaction& tx, Inode& inode) {
  if (!inode.attr.is_directory() && inode.attr.links > 1) {
    --inode.attr.links;
    tx.put(inode);
  } else if (holds_.contains(inode.ino())) {
    inode.attr.links = 0;
    tx.put(inode);
    tx.add_orphan(inode.ino());
    held_orphans_.insert(inode.ino());
  } else {
    tx.destroy(inode);
  }
}

void PosixFilesystem::forget(Ino ino, uint64_t holds) {
  const Result<bool> unreachable = transact<bool>([&](Transaction&) -> Result<bool> {
    holds_.release(ino, holds);
    return held_orphans_.contains(ino) && !holds_.contains(ino) && held_orphans_.erase(ino) > 0;
  });
  // With neither a name nor a hold, nothing can hold it again between the two steps.
  if (unreachable.ok() && *unreachable) reclaim_orphan(ino);
}

void PosixFilesystem::reclaim_orphan(Ino ino) {
  bool is_tree = false;
  const Status reclaimed = store_->transact([&](Transaction& tx) -> Status {
    const Inode orphan = TRY(tx.inode(ino));
    if (orphan.attr.links > 0) return Error(EIO, "it is still in use");
    is_tree = orphan.entries > 0;
    if (is_tree) return {};
    TRY(tx.admit({.frees_space = true}));
    tx.destroy(orphan);
    tx.remove_orphan(ino);
    return {};
  });
  if (is_tree) reclaimer_.add_tree(ino);
  if (!reclaimed.ok()) {
    log_line(
        fmt::format("cannot free deleted inode {}: {}", raw(ino), reclaimed.error().message()));
  }
}

void PosixFilesystem::reclaim_all_orphans() {
  if (store_->read_only()) return;
  for (Ino last = kNoIno;;) {
    const Result<Ino> next = transact<Ino>([&](Transaction& tx) { return tx.next_orphan(last); });
    if (!next.ok()) log_line(next.error().within("cannot look for deleted inodes").message());
    if (!next.ok() || *next <= last) return;
    last = *next;
    reclaim_orphan(last);
  }
}

}  // namespace bigdir::posix
