#include <bit>

#include "posix/posix_filesystem.h"
#include "posix/rules.h"

namespace bigdir::posix {
namespace {

// One end of a rename. The two ends share `dir` if they are in the same directory.
struct RenameEnd {
  Inode& dir;
  std::string_view name;
  std::optional<Entry> entry;
  Inode inode;  // What `entry` leads to.

  Status load(Transaction& tx) {
    entry = TRY(find_entry(tx, dir, name));
    if (entry) inode = TRY(inode_of(tx, dir.ino(), *entry));
    return {};
  }
  bool is_directory() const { return inode.attr.is_directory(); }
};

// Whether `dir` is `ancestor` or lies below it. Damage could make the parents a cycle, which is
// found by looking out for a landmark that moves ever more rarely.
Result<bool> is_within(Transaction& tx, Inode dir, Ino ancestor) {
  Ino landmark = kNoIno;
  for (uint64_t steps = 1; dir.ino() != ancestor; ++steps) {
    if (dir.ino() == kRootIno) return false;
    if (dir.ino() == landmark) return Error(EIO, "a directory is its own ancestor");
    if (std::has_single_bit(steps)) landmark = dir.ino();
    dir = TRY(tx.inode(dir.parent));
  }
  return true;
}

Status check_move_between_directories(Transaction& tx, const RenameEnd& from, const RenameEnd& to,
                                      RenameMode mode, uint32_t max_links) {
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
void carry_over(Transaction& tx, RenameEnd& from, RenameEnd& to, Time now) {
  if (to.entry) {
    tx.retarget_entry(to.dir, *to.entry, from.inode.ino(), from.inode.attr.type());
  } else {
    tx.add_entry(to.dir, to.name, from.inode.ino(), from.inode.attr.type());
  }
  note_departure(from.dir, from.inode, now);
  note_arrival(to.dir, from.inode, now);
  tx.put(from.inode);
}

}  // namespace

Status PosixFilesystem::rename(Ino from_dir, std::string_view from_name, Ino to_dir,
                               std::string_view to_name, RenameMode mode) {
  const bool crosses = from_dir != to_dir;
  const bool exchange = mode == RenameMode::kExchange;
  return store_->transact([&](Transaction& tx) -> Status {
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
    TRY(tx.admit({.frees_space = replaces, .in_place = exchange}));

    const Time now = environment_.now();
    carry_over(tx, from, to, now);
    if (exchange) {
      carry_over(tx, to, from, now);
    } else {
      tx.remove_entry(from.dir, *from.entry);
    }
    if (replaces) {
      note_departure(to.dir, to.inode, now);
      drop_link(tx, to.inode);
    }
    tx.put(first_dir);
    if (crosses) tx.put(second_dir);
    for (const RenameEnd* end : {&from, &to}) {
      surveys_.note_change(end->dir.ino());
      if (crosses && end->is_directory()) surveys_.note_move(end->inode.ino());
    }
    return {};
  });
}

}  // namespace bigdir::posix
