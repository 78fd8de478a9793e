#include "fs/posix/tree_check.h"

#include "fs/posix/damage.h"
#include "fs/posix/permissions.h"

namespace bigdir::posix {
namespace {

// The lock is released after this many inodes.
constexpr int64_t kInodesPerTransaction = 256;
// A tree that keeps changing gives EBUSY after so many rechecked directories, or fewer new starts.
constexpr uint64_t kMaxRetries = 100'000;
constexpr uint64_t kRetriesPerNewStart = kMaxRetries / 100;

}  // namespace

Result<bool> TreeCheck::advance(ReadTransaction& tx, Ino top) {
  if (top != top_) TRY(start_over(top));
  work_left_ = kInodesPerTransaction;
  while (!path_.empty() || !changed_.empty()) {
    if (path_.empty()) {
      TRY(count_retry());
      path_.push_back({.ino = changed_.extract(changed_.begin()).value()});
      revisiting_ = true;
    }
    // Rechecks do not release the lock, or a steady writer could put off the end for ever.
    if (revisiting_) work_left_ = kInodesPerTransaction;
    if (work_left_-- <= 0) return false;
    TRY(work_on_last_visit(tx));
  }
  return true;
}

void TreeCheck::note_change(Ino dir) {
  if (directories_.contains(dir)) changed_.insert(dir);
}

// It may have left the tree with its subdirectories, so start over.
void TreeCheck::note_move(Ino dir) {
  if (directories_.contains(dir)) top_ = kNoIno;
}

Status TreeCheck::start_over(Ino top) {
  top_ = top;
  path_ = {{.ino = top}};
  directories_ = {top};
  with_linked_files_.clear();
  changed_.clear();
  revisiting_ = false;
  retries_ += kRetriesPerNewStart;
  return count_retry();
}

Status TreeCheck::count_retry() {
  if (++retries_ <= kMaxRetries) return {};
  return Error(EBUSY, "it keeps changing; nothing was removed");
}

Status TreeCheck::work_on_last_visit(ReadTransaction& tx) {
  Visit& visit = path_.back();
  const Result<Inode> dir = tx.inode(visit.ino);
  // Nobody can reach what lies below a lost directory, so it needs no permission.
  if (dir.is(Error::kNoInode) || dir.is(Error::kDamage)) {
    path_.pop_back();
    return {};
  }
  if (!dir.ok()) return dir.error();

  if (!visit.permitted) {
    if (!TRY(check_emptiable(tx, *dir, visit))) return {};
    if (dir->holds_linked_file) with_linked_files_.insert(visit.ino);
    visit.permitted = true;
    visit.after = kListingStart;
  }

  std::optional<Visit> next;
  if (dir->attr.links > 2) {
    TRY(ignoring_damage(
        tx.list_subdirectories(*dir, visit.after, [&](const Entry& entry) -> Result<bool> {
          visit.after = entry.position;
          if (!directories_.insert(entry.ino).second) return true;
          next = {.ino = entry.ino, .name = std::string(entry.name)};
          return false;
        })));
  }
  if (next) {
    path_.push_back(std::move(*next));
  } else {
    path_.pop_back();
  }
  return {};
}

Result<bool> TreeCheck::check_emptiable(ReadTransaction& tx, const Inode& dir, Visit& visit) {
  if (dir.entries == 0) return true;
  const Status permitted = check_permission(tx, caller_, dir, R_OK | W_OK | X_OK);
  if (permitted.code() == EACCES) return denial(EACCES, "");
  TRY(permitted);
  if (!is_sticky_for(caller_, dir.attr)) return true;

  bool finished = true;
  TRY(ignoring_damage(
      tx.list(dir, visit.after, dir.next_stamp, [&](const Entry& entry) -> Result<bool> {
        if (!caller_.owns(TRY(target_of(tx, dir, entry)).inode.attr))
          return denial(EPERM, entry.name);
        visit.after = entry.position;
        finished = work_left_-- > 0;
        return finished;
      })));
  return finished;
}

Error TreeCheck::denial(int code, std::string_view last_name) const {
  std::string place;
  const auto add = [&](std::string_view name) {
    if (!name.empty()) place.append(place.empty() ? "" : "/").append(name);
  };
  if (revisiting_) add("...");
  for (const Visit& visit : path_) add(visit.name);
  add(last_name);
  const Error error(code, Error(code).message() + "; nothing was removed");
  return place.empty() ? error : error.within(place);
}

}  // namespace bigdir::posix
