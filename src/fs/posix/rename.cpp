#include "fs/posix/new_inode.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

// One end of a rename. The two ends share `dir` if they are in the same directory.
struct RenameEnd {
  Inode& dir;
  std::string_view name;
  std::optional<Entry> entry;
  Inode inode;  // What `entry` leads to.

  Status load(ReadTransaction& tx) {
    entry = TRY(find_entry(tx, dir, name));
    if (entry) inode = TRY(inode_of(tx, dir.ino(), *entry));
    return {};
  }
  bool is_directory() const { return inode.attr.is_directory(); }
};

// Whether `dir` is `ancestor` or lies below it.
Result<bool> is_within(ReadTransaction& tx, const Inode& dir, Ino ancestor) {
  return TRY(climb_to(tx, dir, ancestor)).ino() == ancestor;
}

Status check_move_between_directories(ReadTransaction& tx, const RenameEnd& from,
                                      const RenameEnd& to, RenameMode mode, uint32_t max_links) {
  const bool exchange = mode == RenameMode::kExchange;
  if (from.is_directory() && TRY(is_within(tx, to.dir, from.inode.ino()))) return Error(EINVAL);
  if (to.is_directory() && TRY(is_within(tx, from.dir, to.inode.ino()))) {
    return Error(exchange ? EINVAL : ENOTEMPTY);
  }

  const auto overflows = [&](const RenameEnd& end, const RenameEnd& arriving) {
    return arriving.is_directory() && !end.is_directory() && end.dir.attr.links >= max_links;
  };
  if (overflows(to, from) || (exchange && overflows(from, to))) return Error(EMLINK);
  return {};
}

Status check_replaceable(const RenameEnd& from, const RenameEnd& to) {
  if (from.is_directory() != to.is_directory()) return Error(to.is_directory() ? EISDIR : ENOTDIR);
  if (to.inode.entries > 0) return Error(ENOTEMPTY);
  return {};
}

// Puts the inode of `from` under the name of `to`, in that name's old position if it has one.
void carry_over(Mutator& changes, RenameEnd& from, RenameEnd& to, Time now) {
  if (to.entry) {
    changes.retarget_entry(to.dir, *to.entry, from.inode.ino(), from.inode.attr.type());
  } else {
    changes.add_entry(to.dir, to.name, from.inode.ino(), from.inode.attr.type());
  }
  note_departure(from.dir, from.inode, now);
  note_arrival(to.dir, from.inode, now);
  changes.put(from.inode);
}

// What takes the old name, to tell overlayfs that the layers below have no such file either.
class Whiteout {
 public:
  static Result<Whiteout> prepare(ReadTransaction& tx, const Caller& caller, const Inode& dir) {
    Whiteout whiteout;
    whiteout.inode_.attr = TRY(requested_attr(caller, kWhat));
    whiteout.xattrs_ = TRY(inherit(tx, dir, caller.umask, whiteout.inode_.attr));
    return whiteout;
  }

  uint64_t bytes() const { return xattrs_.size(); }

  void replace(Mutator& changes, RenameEnd& end, Time now) {
    inode_.attr.ino = changes.new_ino();
    inode_.attr.atime = inode_.attr.mtime = now;
    set_first_properties(changes, inode_, kWhat, xattrs_);
    changes.retarget_entry(end.dir, *end.entry, inode_.ino(), inode_.attr.type());
    note_arrival(end.dir, inode_, now);
    changes.put(inode_);
  }

 private:
  static constexpr NewInode kWhat{.mode = S_IFCHR};

  Inode inode_;
  std::string xattrs_;
};

}  // namespace

struct PosixFilesystem::Renaming {
  Ino from_dir;
  std::string_view from_name;
  Ino to_dir;
  std::string_view to_name;
  RenameMode mode;
  std::optional<Caller> whiteout_owner;
};

Status PosixFilesystem::rename(Ino from_dir, std::string_view from_name, Ino to_dir,
                               std::string_view to_name, RenameMode mode) {
  return store_->update([&](WriteTransaction& tx) {
    return apply_rename(tx, {from_dir, from_name, to_dir, to_name, mode});
  });
}

Status PosixFilesystem::rename_with_whiteout(const Caller& caller, Ino from_dir,
                                             std::string_view from_name, Ino to_dir,
                                             std::string_view to_name, RenameMode mode) {
  if (mode == RenameMode::kExchange) return Error(EINVAL);
  return store_->update([&](WriteTransaction& tx) {
    return apply_rename(tx, {from_dir, from_name, to_dir, to_name, mode, caller});
  });
}

Status PosixFilesystem::apply_rename(WriteTransaction& tx, const Renaming& renaming) {
  const auto& [from_dir, from_name, to_dir, to_name, mode, whiteout_owner] = renaming;
  const bool crosses = from_dir != to_dir;
  const bool exchange = mode == RenameMode::kExchange;
  Inode first_dir = TRY(attached_directory(tx, from_dir));
  Inode second_dir;
  if (crosses) second_dir = TRY(attached_directory(tx, to_dir));
  if (is_dots(from_name)) return Error(EBUSY);
  if (is_dots(to_name)) return Error(mode == RenameMode::kNoReplace ? EEXIST : EBUSY);

  RenameEnd from{first_dir, from_name};
  RenameEnd to{crosses ? second_dir : first_dir, to_name};
  TRY(from.load(tx));
  if (!from.entry) return Error(ENOENT);
  TRY(to.load(tx));
  if (to.entry && mode == RenameMode::kNoReplace) return Error(EEXIST);
  if (!to.entry && exchange) return Error(ENOENT);
  if (from.inode.ino() == to.inode.ino()) return {};

  const bool replaces = to.entry && !exchange;
  if (crosses) TRY(check_move_between_directories(tx, from, to, mode, options_.max_links));
  if (replaces) TRY(check_replaceable(from, to));
  std::optional<Whiteout> whiteout;
  if (whiteout_owner) whiteout = TRY(Whiteout::prepare(tx, *whiteout_owner, from.dir));
  Mutator& changes =
      *TRY(tx.admit(whiteout ? Demand{.bytes = whiteout->bytes()}
                             : Demand{.frees_space = replaces, .in_place = exchange}));

  const Time now = environment_.now();
  carry_over(changes, from, to, now);
  if (exchange) {
    carry_over(changes, to, from, now);
  } else if (whiteout) {
    whiteout->replace(changes, from, now);
  } else {
    changes.remove_entry(from.dir, *from.entry);
  }
  if (replaces) {
    note_departure(to.dir, to.inode, now);
    drop_link(changes, to.inode);
  }
  changes.put(first_dir);
  if (crosses) changes.put(second_dir);
  for (const RenameEnd* end : {&from, &to}) {
    surveys_.note_change(end->dir.ino());
    if (crosses && end->is_directory()) surveys_.note_move(end->inode.ino());
  }
  return {};
}

}  // namespace bigdir::posix
