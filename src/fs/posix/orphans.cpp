// Freeing inodes that have neither a name nor a lookup count.

#include <fmt/core.h>

#include "base/log.h"
#include "fs/posix/damage.h"
#include "fs/posix/posix_filesystem.h"

namespace bigdir::posix {

void PosixFilesystem::forget(Ino ino, uint64_t lookups) {
  // With neither a name nor a reference, nothing can find it again before it is freed.
  if (state_.references.release(ino, lookups)) (void)reclaim_orphan(ino);
}

void PosixFilesystem::unpin(Ino ino) {
  if (state_.references.unpin(ino)) (void)reclaim_orphan(ino);
}

Status PosixFilesystem::reclaim_orphan(Ino ino) {
  bool is_tree = false;
  bool is_sound = true;
  Status reclaimed = store().update([&](WriteTransaction& tx) -> Status {
    const Inode orphan = TRY(tx.inode(ino));
    is_sound = orphan.attr.links == 0;
    if (!is_sound) return Error(EIO, "it is still in use");
    is_tree = orphan.entries > 0;
    if (is_tree) return {};
    Mutator& changes = *TRY(tx.admit({.frees_space = true}));
    changes.destroy(orphan);
    changes.remove_orphan(ino);
    state_.quotas.release(ino);
    if (orphan.attr.is_directory()) {
      state_.ledger.forget(changes, ino);
      state_.quotas.set(changes, ino, {});
    }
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
  if (store().read_only()) return;
  // Two failures in a row are an outage, in which each of the rest would wait for its timeout.
  int failures = 0;
  for (Ino last = kNoIno; failures < 2;) {
    const Result<Ino> next =
        store().view([&](ReadTransaction& tx) { return tx.next_orphan(last); });
    if (!next.ok()) log_line(next.error().within("cannot look for deleted inodes").message());
    if (!next.ok() || *next <= last) return;
    last = *next;
    if (store().defers_housekeeping()) {
      reclaimer_.add_tree(last);
    } else {
      failures = reclaim_orphan(last).ok() ? 0 : failures + 1;
    }
  }
}

}  // namespace bigdir::posix
