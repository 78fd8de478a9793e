// Giving whole files their names.

#include <unistd.h>

#include "fs/posix/new_inode.h"
#include "fs/posix/permissions.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {

// A name that may be taken, and what has it now.
struct PosixFilesystem::Slot {
  Inode dir;
  std::optional<Entry> entry;
  Inode occupant;
};

namespace {

// A file that has passed every check, and is not in the store yet.
class Newcomer {
 public:
  static Result<Newcomer> admit(WriteTransaction& tx, const Inode& dir, const NewFile& file) {
    CHECK(file.contents.size() <= kSmallFileBytes);
    Newcomer newcomer(file, TRY(requested_attr(file.owner, file.what)));
    Attr& attr = newcomer.inode_.attr;
    if (!file.contents.empty() && !S_ISREG(attr.mode)) return Error(EINVAL);
    if (!file.original) {
      newcomer.xattrs_ = TRY(inherit(tx, dir, file.owner.umask, attr));
    } else if (attr.is_directory()) {
      attr.mode |= file.what.mode & kPermissionBits;
    }
    newcomer.changes_ =
        TRY(tx.admit({.bytes = attr.size + newcomer.xattrs_.size() + file.contents.size()}));
    return newcomer;
  }

  Mutator& changes() const { return *changes_; }

  // The caller must `put` the result.
  Result<Inode> create(Time now) {
    Mutator& changes = *changes_;
    inode_.attr.ino = changes.new_ino();
    if (!file_.contents.empty()) {
      changes.put(inode_);
      if (const Status written = changes.write(inode_, 0, file_.contents); !written.ok()) {
        changes.destroy(inode_);
        return written.error();
      }
    }
    set_first_properties(changes, inode_, file_.what, xattrs_);
    inode_.attr.atime = file_.original ? file_.original->atime : now;
    inode_.attr.mtime = file_.original ? file_.original->mtime : now;
    inode_.attr.ctime = now;
    return inode_;
  }

 private:
  Newcomer(const NewFile& file, const Attr& attr) : file_(file), inode_{.attr = attr} {}

  const NewFile& file_;
  Inode inode_;
  std::string xattrs_;
  Mutator* changes_ = nullptr;
};

}  // namespace

Result<PosixFilesystem::Slot> PosixFilesystem::find_slot(WriteTransaction& tx,
                                                         const Credentials& who,
                                                         const Destination& to) {
  tx.prefetch(to.dir, to.name);
  Slot slot{.dir = TRY(attached_directory(tx, to.dir))};
  TRY(check_permission(tx, who, slot.dir, X_OK));
  if (is_dots(to.name)) return Error(to.replaces ? EISDIR : EEXIST);
  slot.entry = TRY(find_entry(tx, slot.dir, to.name));
  if (!slot.entry) {
    TRY(check_permission(tx, who, slot.dir, W_OK | X_OK));
    return slot;
  }
  if (!to.replaces) return Error(EEXIST);
  if (slot.entry->type == FileType::kDirectory) return Error(EISDIR);
  slot.occupant = TRY(inode_of(tx, slot.dir.ino(), *slot.entry));
  TRY(check_removable(tx, who, slot.dir, slot.occupant));
  return slot;
}

Placed PosixFilesystem::fill_slot(Mutator& changes, Slot& slot, const Destination& to, Inode& child,
                                  Time now) {
  const Time old_mtime = slot.dir.attr.mtime;
  if (slot.entry) {
    changes.retarget_entry(slot.dir, *slot.entry, child.ino(), child.attr.type());
    note_departure(slot.dir, slot.occupant, now);
    drop_link(changes, slot.occupant);
  } else {
    changes.add_entry(slot.dir, to.name, child.ino(), child.attr.type());
  }
  note_arrival(slot.dir, child, now);
  if (to.keeps_directory_mtime) slot.dir.attr.mtime = old_mtime;
  changes.put(child);
  changes.put(slot.dir);
  surveys_.note_change(to.dir);
  return {.ino = child.ino(), .replaced = slot.occupant.ino()};
}

Result<Placed> PosixFilesystem::put(const Credentials& who, const Destination& to,
                                    const NewFile& file) {
  return store_->update([&](WriteTransaction& tx) -> Result<Placed> {
    Slot slot = TRY(find_slot(tx, who, to));
    if (S_ISDIR(file.what.mode) && slot.dir.attr.links >= options_.max_links) return Error(EMLINK);
    Newcomer newcomer = TRY(Newcomer::admit(tx, slot.dir, file));

    const Time now = environment_.now();
    Inode child = TRY(newcomer.create(now));
    return fill_slot(newcomer.changes(), slot, to, child, now);
  });
}

Result<Ino> PosixFilesystem::draft(const Credentials& who, Ino dir, const NewFile& file) {
  if (!S_ISREG(file.what.mode)) return Error(EINVAL);
  return store_->update([&](WriteTransaction& tx) -> Result<Ino> {
    const Inode parent = TRY(attached_directory(tx, dir));
    TRY(check_permission(tx, who, parent, W_OK | X_OK));
    Newcomer newcomer = TRY(Newcomer::admit(tx, parent, file));

    Inode child = TRY(newcomer.create(environment_.now()));
    references_.add(child.ino());
    drop_link(newcomer.changes(), child);
    return child.ino();
  });
}

Result<Placed> PosixFilesystem::publish(const Credentials& who, const Destination& to, Ino draft) {
  return store_->update([&](WriteTransaction& tx) -> Result<Placed> {
    Inode file = TRY(regular_file(tx, draft));
    if (!is_draft(file)) return Error(EINVAL);
    Slot slot = TRY(find_slot(tx, who, to));
    Mutator& changes = *TRY(count_new_link(tx, file, to.dir));
    return fill_slot(changes, slot, to, file, environment_.now());
  });
}

Result<Placed> PosixFilesystem::add_name(const Credentials& who, const Destination& to, Ino ino) {
  return store_->update([&](WriteTransaction& tx) -> Result<Placed> {
    Inode file = TRY(tx.inode(ino));
    if (!who.owns(file.attr)) return Error(EPERM);
    Slot slot = TRY(find_slot(tx, who, to));
    if (slot.occupant.ino() == ino) return Placed{.ino = ino};
    Mutator& changes = *TRY(count_new_link(tx, file, to.dir));
    return fill_slot(changes, slot, to, file, environment_.now());
  });
}

}  // namespace bigdir::posix
