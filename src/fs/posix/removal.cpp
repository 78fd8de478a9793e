// Removing a name, or a directory with all that is below it.

#include <absl/cleanup/cleanup.h>

#include "base/log.h"
#include "fs/posix/permissions.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {

// One removal. That of a tree takes several transactions.
struct PosixFilesystem::Removal {
  enum class Of : uint8_t { kFile, kDirectory, kEither };

  const Caller& caller;
  Ino dir;
  std::string_view name;
  Of of;
  const RemoveOptions& options;

  std::unique_ptr<TreeCheck> tree_check;
  Ino tree = kNoIno;  // Set once a tree has been detached.

  Error error_for_dots() const {
    if (of == Of::kFile) return Error(EISDIR);
    return Error(of == Of::kDirectory && name == ".." ? ENOTEMPTY : EINVAL);
  }
};

Status PosixFilesystem::unlink(const Caller& caller, Ino dir, std::string_view name) {
  TRY(run_removal({caller, dir, name, Removal::Of::kFile, {}}));
  return {};
}

Status PosixFilesystem::rmdir(const Caller& caller, Ino dir, std::string_view name) {
  TRY(run_removal({caller, dir, name, Removal::Of::kDirectory, {}}));
  return {};
}

Result<Freed> PosixFilesystem::remove(const Caller& caller, Ino dir, std::string_view name,
                                      const RemoveOptions& options) {
  return run_removal({caller, dir, name, Removal::Of::kEither, options});
}

Result<Freed> PosixFilesystem::run_removal(Removal&& removal) {
  Update update(state_, removal.caller);
  {
    const absl::Cleanup unregister = [&] {
      if (removal.tree_check) state_.tree_checks.remove(*removal.tree_check);
    };
    while (!TRY(update.run([&](ReadTransaction& tx) { return advance(tx, update, removal); }))) {
      if (removal.options.check_cancelled) TRY(removal.options.check_cancelled());
    }
  }
  if (removal.tree == kNoIno) return Freed::kNow;

  for (const Ino dir : removal.tree_check->with_linked_files()) {
    // The tree is gone whatever happens here, and reclaiming it corrects the counts too.
    const Status unlinked = reclaimer_.unlink_linked_files(dir);
    if (!unlinked.ok() && !unlinked.is(Error::kNoInode)) {
      log_line(unlinked.error().within("some link counts will be corrected later").message());
    }
  }
  reclaimer_.add_tree(removal.tree);
  return Freed::kLater;
}

Result<bool> PosixFilesystem::advance(ReadTransaction& tx, Update& update, Removal& removal) {
  const RemoveOptions& options = removal.options;
  Inode dir = TRY(live_directory(tx, removal.caller, removal.dir));
  if (is_dots(removal.name)) return removal.error_for_dots();
  const Entry entry = TRY(existing_entry(tx, dir, removal.name));
  TRY(update.claim(entry.ino));
  Target target = TRY(target_of(tx, dir, entry));
  Inode& child = target.inode;
  if (options.only_if && !options.only_if(child.attr)) return Error(ENOENT);
  TRY(check_removable(tx, removal.caller, dir, child));
  if (removal.of == Removal::Of::kFile && child.attr.is_directory()) return Error(EISDIR);
  if (removal.of == Removal::Of::kDirectory && !child.attr.is_directory()) return Error(ENOTDIR);

  const bool is_tree = options.reach == Reach::kTree && child.entries > 0;
  if (is_tree) {
    if (traits_.read_only) return Error(EROFS);
    if (!removal.tree_check) {
      removal.tree_check = std::make_unique<TreeCheck>(removal.caller);
      state_.tree_checks.add(*removal.tree_check);
    }
    if (!TRY(removal.tree_check->advance(tx, entry.ino))) return false;
  } else if (TRY(has_entries(tx, child))) {
    return Error(ENOTEMPTY);
  }
  Standing standing;
  TRY(update.read_standing(dir.ino(), entry, child, standing));
  Editor editor = TRY(update.admit({.frees_space = true}));

  if (is_tree) {
    editor.remove_entry(dir, entry);
    editor.detach(dir, entry, child, standing);
    state_.quotas.start_over();
    child.attr.links = 0;
    editor.put(child);
    editor.store.add_orphan(child.ino());
    reclaimer_.note_detached(removal.tree_check->directories());
    removal.tree = child.ino();
  } else {
    editor.unlink(dir, entry, target, standing);
  }
  editor.put(dir);
  return true;
}

}  // namespace bigdir::posix
