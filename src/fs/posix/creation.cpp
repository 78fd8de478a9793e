// Making files, and giving them names.

#include "fs/posix/new_inode.h"
#include "fs/posix/permissions.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

// A name that is about to be given, and what has it now.
class NewName {
 public:
  NewName(const Caller& caller, const Destination& to, Inode& dir)
      : caller_(caller), to_(to), dir_(dir) {}

  Status find(ReadTransaction& tx, Update& update) {
    if (is_dots(to_.name)) return Error(to_.replaces ? EISDIR : EEXIST);
    entry_ = TRY(find_entry(tx, dir_, to_.name));
    if (entry_ && !to_.replaces) return Error(EEXIST);
    TRY(update.claim(dir_.ino(), to_.name, entry_));
    if (!entry_) return {};
    if (entry_->type == FileType::kDirectory) return Error(EISDIR);
    occupant_ = TRY(inode_of(tx, dir_.ino(), *entry_));
    return update.read_standing(dir_.ino(), *entry_, *occupant_, occupant_standing_.emplace());
  }
  bool leads_to(Ino ino) const { return entry_ && entry_->ino == ino; }

  Status check_writable(ReadTransaction& tx) const {
    return occupant_ ? check_removable(tx, caller_, dir_, *occupant_)
                     : check_permission(tx, caller_, dir_, W_OK | X_OK);
  }

  bool is_taken() const { return occupant_.has_value(); }

  void fill(Editor& editor, Inode& child, bool is_further = false) {
    const Time old_mtime = dir_.attr.mtime;
    editor.attach(dir_, to_.name, entry_, child, {.is_further = is_further});
    if (occupant_) editor.displace(dir_, *entry_, *occupant_, *occupant_standing_);
    if (to_.keeps_directory_mtime && caller_.owns(dir_.attr)) dir_.attr.mtime = old_mtime;
    editor.put(dir_);
  }

 private:
  const Caller& caller_;
  const Destination& to_;
  Inode& dir_;
  std::optional<Entry> entry_;
  std::optional<Inode> occupant_;
  std::optional<Standing> occupant_standing_;
};

// The directory of the first name of `file`, if it must be flagged because of a second. In format
// 1, the `parent` of a file that has had two may be gone, but its directories are all flagged.
Result<std::optional<Inode>> unflagged_parent(ReadTransaction& tx, const Inode& file, Ino new_dir) {
  if (file.attr.links != 1 || file.parent == new_dir) return std::nullopt;
  Result<Inode> found = tx.inode(file.parent);
  if (found.is(Error::kNoInode)) return std::nullopt;
  const Inode parent = TRY(found);
  if (parent.holds_linked_file) return std::nullopt;
  return parent;
}

}  // namespace

Result<Attr> PosixFilesystem::make(const Caller& caller, const Destination& to,
                                   const NewInode& what) {
  return make_inode(caller, to, what, /*is_named=*/true);
}

Result<CreatedFile> PosixFilesystem::create(const Caller& caller, const Destination& to,
                                            const NewInode& what, int flags) {
  NewInode file = what;
  file.mode = S_IFREG | (what.mode & kPermissionBits);
  const bool is_named = (flags & O_TMPFILE) != O_TMPFILE;
  return CreatedFile{TRY(make_inode(caller.counting_lookups(true), to, file, is_named))};
}

Result<Attr> PosixFilesystem::make_inode(const Caller& caller, const Destination& to,
                                         const NewInode& what, bool is_named) {
  TRY(check_request(what));
  Update update(state_, caller);
  return update.run([&](ReadTransaction& tx) -> Result<Attr> {
    if (is_named) update.prefetch(to.dir, to.name);
    Inode dir = TRY(live_directory(tx, caller, to.dir));
    NewName new_name(caller, to, dir);
    if (is_named) TRY(new_name.find(tx, update));
    TRY(new_name.check_writable(tx));
    if (S_ISDIR(what.mode) && dir.attr.links >= options_.max_links) return Error(EMLINK);
    PendingInode child(what);
    TRY(child.prepare(tx, caller, dir));
    if (!state_.quotas.empty()) {
      TRY(state_.quotas.check_room(tx, to.dir, round_up(what.contents.size(), kPageBytes),
                                   new_name.is_taken() ? 0 : 1));
    }
    Editor editor = TRY(update.admit(child.demand()));

    TRY(child.create(editor));
    if (is_named) new_name.fill(editor, child.inode);
    count_lookup(caller, child.inode.ino());
    if (!is_named) editor.drop_link(child.inode);
    if (!is_named && !state_.quotas.empty()) state_.quotas.hold(child.inode.attr, to.dir);
    return child.inode.attr;
  });
}

Result<Attr> PosixFilesystem::link(const Caller& caller, Ino ino, const Destination& to) {
  Update update(state_, caller);
  return update.run([&](ReadTransaction& tx) -> Result<Attr> {
    Inode file = TRY(tx.inode(ino));
    Inode dir = TRY(live_directory(tx, caller, to.dir));
    NewName new_name(caller, to, dir);
    TRY(new_name.find(tx, update));
    TRY(update.claim(ino));
    TRY(check_linkable(tx, caller, file));
    TRY(new_name.check_writable(tx));
    if (new_name.leads_to(ino)) return count_lookup(caller, ino), file.attr;

    const bool is_first_name = file.attr.links == 0 && file.parent == kNoIno;
    if (file.attr.is_directory()) return Error(EPERM);
    if (file.attr.links == 0 && !is_first_name) return Error(ENOENT);
    if (file.attr.links >= options_.max_links) return Error(EMLINK);
    std::optional<Inode> first_parent = TRY(unflagged_parent(tx, file, to.dir));
    if (Quotas& quotas = state_.quotas; !quotas.empty()) {
      const Ino home = quotas.home_of(file);
      TRY(home == kNoIno ? quotas.check_room(tx, to.dir, weight_of(file.attr).bytes(), 1)
                         : quotas.check_move(tx, home, to.dir));
    }
    Editor editor = TRY(update.admit({}));

    if (is_first_name) {
      editor.store.remove_orphan(ino);
      state_.references.note_named(ino);
      state_.quotas.release(ino);
    }
    if (first_parent) {
      first_parent->holds_linked_file = true;
      editor.put(*first_parent);
      state_.tree_checks.note_change(*first_parent);
    }
    ++file.attr.links;
    new_name.fill(editor, file, /*is_further=*/!is_first_name);
    count_lookup(caller, ino);
    return file.attr;
  });
}

}  // namespace bigdir::posix
