// Removing a name for a caller whose permissions count, with all that is below it.

#include <unistd.h>

#include "base/log.h"
#include "fs/posix/damage.h"
#include "fs/posix/permissions.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {

// One call of `remove`, from step to step.
struct PosixFilesystem::Removal {
  const Credentials& who;
  Ino dir;
  std::string_view name;
  Reach reach;
  RemovalObserver& observer;

  std::optional<Survey> survey;
  bool done = false;
  Ino ino = kNoIno;
  Freed freed = Freed::kNow;
};

Result<Inode> PosixFilesystem::attached_directory(ReadTransaction& tx, Ino ino) {
  if (reclaimer_.is_detached(ino)) return Error(ENOENT);
  return live_directory(tx, ino);
}

Result<Freed> PosixFilesystem::remove(const Credentials& who, Ino dir, std::string_view name,
                                      Reach reach, RemovalObserver& observer) {
  if (is_dots(name)) return Error(EINVAL);
  Removal removal{who, dir, name, reach, observer};
  Status status;
  while (status.ok() && !removal.done) {
    status = store_->update([&](WriteTransaction& tx) { return advance(tx, removal); });
    if (status.ok() && !removal.done) status = observer.check_wanted();
  }
  if (removal.survey) surveys_.remove(*removal.survey);
  TRY(status);

  observer.unlinked(removal.ino);
  if (removal.freed == Freed::kNow) return Freed::kNow;
  for (const Ino holder : removal.survey->with_linked_files()) {
    // The tree is gone whatever happens here, and reclaiming it corrects the counts too.
    const Status unlinked = reclaimer_.unlink_linked_files(holder, observer);
    if (!unlinked.ok() && !unlinked.is(Error::kNoInode)) {
      log_line(unlinked.error().within("some link counts will be corrected later").message());
    }
  }
  reclaimer_.add_tree(removal.ino);
  return Freed::kLater;
}

Status PosixFilesystem::advance(WriteTransaction& tx, Removal& removal) {
  Inode parent = TRY(attached_directory(tx, removal.dir));
  TRY(check_permission(tx, removal.who, parent, X_OK));
  const Entry entry = TRY(existing_entry(tx, parent, removal.name));
  Inode child = TRY(target_of(tx, parent, entry)).inode;
  if (!removal.observer.means(child.attr)) return Error(ENOENT);
  TRY(check_removable(tx, removal.who, parent, child));
  removal.ino = entry.ino;
  if (child.entries == 0 || removal.reach == Reach::kOne) {
    TRY(remove_name(tx, parent, entry));
    removal.done = true;
    return {};
  }

  if (store_->read_only()) return Error(EROFS);
  if (!removal.survey) surveys_.add(removal.survey.emplace(removal.who));
  if (!TRY(removal.survey->advance(tx, entry.ino))) return {};
  Mutator& changes = *TRY(tx.admit({.frees_space = true}));

  changes.remove_entry(parent, entry);
  note_departure(parent, child, environment_.now());
  child.attr.links = 0;
  changes.put(parent);
  changes.put(child);
  changes.add_orphan(child.ino());
  reclaimer_.note_detached(removal.survey->directories());
  removal.done = true;
  removal.freed = Freed::kLater;
  return {};
}

void PosixFilesystem::attach(FrontCache* front) { reclaimer_.attach(front); }

Status PosixFilesystem::reclaim(absl::FunctionRef<Status(uint64_t files)> on_progress) {
  return reclaimer_.finish(on_progress);
}

}  // namespace bigdir::posix
