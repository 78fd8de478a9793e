#include "fs/posix/new_inode.h"
#include "fs/posix/permissions.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

// What takes the old name, to tell overlayfs that the layers below have no such file either.
constexpr NewInode kWhiteout{.mode = S_IFCHR};

// One end of a rename. The two ends share `dir` if they are in the same directory.
struct RenameEnd {
  Inode& dir;
  std::string_view name;
  std::optional<Entry> entry;
  Inode inode;  // What `entry` leads to.
  Standing standing;

  Status load(ReadTransaction& tx, Update& update) {
    entry = TRY(find_entry(tx, dir, name));
    if (!entry) return {};
    inode = TRY(inode_of(tx, dir.ino(), *entry));
    return update.read_standing(dir.ino(), *entry, inode, standing);
  }
  bool is_directory() const { return inode.attr.is_directory(); }
};

// Whether `dir` is `ancestor` or lies below it.
Result<bool> is_within(ReadTransaction& tx, const Inode& dir, Ino ancestor) {
  return TRY(climb_to(tx, dir, ancestor)).ino() == ancestor;
}

// Linux makes these checks in this order. The names lead to different inodes.
Status check_rename(ReadTransaction& tx, const Caller& caller, const RenameEnd& from,
                    const RenameEnd& to, bool exchange, uint32_t max_links) {
  const bool crosses = from.dir.ino() != to.dir.ino();
  if (crosses && from.is_directory() && TRY(is_within(tx, to.dir, from.inode.ino()))) {
    return Error(EINVAL);
  }
  if (crosses && to.is_directory() && TRY(is_within(tx, from.dir, to.inode.ino()))) {
    return Error(exchange ? EINVAL : ENOTEMPTY);
  }

  TRY(check_removable(tx, caller, from.dir, from.inode));
  TRY(to.entry ? check_removable(tx, caller, to.dir, to.inode)
               : check_permission(tx, caller, to.dir, W_OK | X_OK));
  const bool replaces = to.entry && !exchange;
  if (replaces && from.is_directory() != to.is_directory()) {
    return Error(to.is_directory() ? EISDIR : ENOTDIR);
  }

  const auto check_move = [&](const RenameEnd& moved, const RenameEnd& other) -> Status {
    if (!crosses || !moved.is_directory()) return {};
    TRY(check_permission(tx, caller, moved.inode, W_OK));  // Its ".." changes.
    return !other.is_directory() && other.dir.attr.links >= max_links ? Error(EMLINK) : Status();
  };
  TRY(check_move(from, to));
  if (exchange) TRY(check_move(to, from));
  return replaces && to.inode.entries > 0 ? Error(ENOTEMPTY) : Status();
}

void move_inode(Editor& editor, RenameEnd& from, RenameEnd& to) {
  editor.detach(from.dir, *from.entry, from.inode, from.standing);
  editor.attach(to.dir, to.name, to.entry, from.inode, from.standing);
}

}  // namespace

Status PosixFilesystem::rename(const Caller& caller, const Rename& rename) {
  const bool crosses = rename.from_dir != rename.to_dir;
  const bool exchange = rename.mode == RenameMode::kExchange;
  const bool may_replace = rename.mode != RenameMode::kNoReplace;
  if (exchange && rename.whiteout) return Error(EINVAL);
  Update update(state_, caller);
  return update.run([&](ReadTransaction& tx) -> Status {
    Inode first_dir = TRY(live_directory(tx, caller, rename.from_dir));
    Inode second_dir;
    if (crosses) second_dir = TRY(live_directory(tx, caller, rename.to_dir));
    if (is_dots(rename.from_name)) return Error(EBUSY);
    if (is_dots(rename.to_name)) return Error(may_replace ? EBUSY : EEXIST);

    RenameEnd from{first_dir, rename.from_name};
    RenameEnd to{crosses ? second_dir : first_dir, rename.to_name};
    TRY(from.load(tx, update));
    if (!from.entry) return Error(ENOENT);
    TRY(to.load(tx, update));
    if (to.entry && !may_replace) return Error(EEXIST);
    if (!to.entry && exchange) return Error(ENOENT);
    if (from.inode.ino() == to.inode.ino()) return {};

    TRY(update.claim(from.inode.ino()));
    TRY(update.claim(to.dir.ino(), to.name, to.entry));
    TRY(check_rename(tx, caller, from, to, exchange, options_.max_links));
    const bool replaces = to.entry && !exchange;
    std::optional<PendingInode> whiteout;
    if (rename.whiteout) TRY(whiteout.emplace(kWhiteout).prepare(tx, caller, from.dir));
    if (!state_.quotas.empty()) {
      TRY(state_.quotas.check_move(tx, from.dir.ino(), to.dir.ino()));
      TRY(state_.quotas.check_room(tx, from.dir.ino(), 0, whiteout ? 1 : 0));
    }
    Editor editor = TRY(update.admit(
        whiteout ? whiteout->demand() : Demand{.frees_space = replaces, .in_place = exchange}));

    move_inode(editor, from, to);
    if (exchange) {
      move_inode(editor, to, from);
    } else if (whiteout) {
      whiteout->create(editor).take();  // It has no contents.
      editor.attach(from.dir, from.name, from.entry, whiteout->inode);
    } else {
      editor.remove_entry(from.dir, *from.entry);
    }
    if (replaces) editor.displace(to.dir, *to.entry, to.inode, to.standing);
    editor.put(first_dir);
    if (crosses) editor.put(second_dir);
    for (const RenameEnd* end : {&from, &to}) {
      if (crosses && end->is_directory()) state_.tree_checks.note_move(end->inode.ino());
    }
    return {};
  });
}

}  // namespace bigdir::posix
