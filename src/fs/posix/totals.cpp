// Asking for totals, and managing quotas.

#include <absl/container/flat_hash_map.h>

#include "base/interrupt.h"
#include "fs/posix/damage.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

// A question reads every unfolded note, so a writer folds them first if there are more.
constexpr size_t kUnfoldedPerQuestion = 64;
constexpr uint64_t kLinksPerTransaction = 4096;
// How many further names can be passed in the time that a walk takes for a file.
constexpr uint64_t kLinksPerWalkedFile = 4;

// Tells which directories lie at or below one.
class Subtree {
 public:
  explicit Subtree(Ino top) : known_{{top, true}} {}

  Result<bool> contains(ReadTransaction& tx, Ino dir) {
    if (const auto found = known_.find(dir); found != known_.end()) return found->second;
    const std::vector<Ino> path =
        TRY(path_upwards(tx, dir, [&](Ino ino) { return known_.contains(ino); }));
    const bool is_inside = known_[path.back()];
    for (const Ino ino : path) known_[ino] = is_inside;
    return is_inside;
  }

 private:
  absl::flat_hash_map<Ino, bool> known_;
};

// All that lies below `dir`, and its own size.
Result<Totals> totals_below(ReadTransaction& tx, Ino dir) {
  if (!TRY(has_note(tx, note_key(NoteList::kCounted)))) {
    return Error(ENODATA, "it has no totals until it is next opened for writing");
  }
  Totals totals = TRY(folded_totals(tx, dir));
  Subtree subtree(dir);
  TRY(tx.notes(all_in(NoteList::kUnfolded),
               [&](NoteKey key, std::string_view note) -> Result<bool> {
                 if (TRY(subtree.contains(tx, directory_of(key))))
                   totals += TRY(decode_unfolded(note));
                 return true;
               }));
  return totals;
}

// The files that have a name below `dir`, but count elsewhere.
Result<Totals> linked_from_outside(Store& store, Ino dir) {
  Subtree subtree(dir);
  Totals totals;
  Ino counted = kNoIno;
  NoteRange rest = kAllFurtherNames;
  for (uint64_t passed = kLinksPerTransaction; passed == kLinksPerTransaction;) {
    TRY(check_interrupt());
    TRY(store.view([&](ReadTransaction& tx) {
      passed = 0;
      return tx.notes(rest, [&](NoteKey key, std::string_view note) -> Result<bool> {
        if (key.file != counted && TRY(subtree.contains(tx, TRY(decode_link(note)).dir))) {
          const Inode file = TRY(tx.inode(key.file));
          if (!TRY(subtree.contains(tx, file.parent))) totals += weight_of(file.attr);
          counted = key.file;
        }
        rest.begin = only(key).end;
        return ++passed < kLinksPerTransaction;
      });
    }));
  }
  return totals;
}

// Totals tell of subdirectories that the caller may be unable to read.
bool may_see_totals(const Caller& caller, const Attr& dir) {
  return caller.owns(dir) || caller.can(CAP_DAC_READ_SEARCH) || caller.uid == ::geteuid();
}

Result<std::string> name_of_directory(ReadTransaction& tx, const Inode& dir) {
  std::string name;
  const Position after{std::max<uint64_t>(raw(dir.position), 1) - 1};
  TRY(tx.list_subdirectories(TRY(tx.inode(dir.parent)), after,
                             [&](const Entry& entry) -> Result<bool> {
                               if (entry.ino == dir.ino()) name = entry.name;
                               return name.empty();
                             }));
  return name;
}

// Nothing unless `dir` lies at or below `top`.
Result<std::optional<std::string>> path_between(ReadTransaction& tx, Ino top, Ino dir) {
  const std::vector<Ino> up = TRY(path_upwards(tx, dir, [&](Ino ino) { return ino == top; }));
  if (up.back() != top) return std::nullopt;
  std::string path;
  for (size_t i = up.size() - 1; i-- > 0;) {
    path.append(path.empty() ? "" : "/").append(TRY(name_of_directory(tx, TRY(tx.inode(up[i])))));
  }
  return path;
}

}  // namespace

Result<Totals> PosixFilesystem::totals(const Caller& caller, Ino dir) {
  if (state_.ledger.is_due(kUnfoldedPerQuestion)) state_.ledger.fold(store());
  return store().view([&](ReadTransaction& tx) -> Result<Totals> {
    const Inode inode = TRY(live_directory(tx, caller, dir, 0));
    if (!may_see_totals(caller, inode.attr)) return Error(EACCES);
    return TRY(totals_below(tx, dir)) += weight_of(inode.attr);
  });
}

Result<std::optional<Totals>> PosixFilesystem::disk_usage(const Caller& caller, Ino dir) {
  const auto add_up = [&]() -> Result<Totals> {
    Totals sum = TRY(totals(caller, dir));
    if (sum.further_names == 0) return sum;
    const uint64_t to_pass = TRY(store().view([&](ReadTransaction& tx) -> Result<uint64_t> {
      if (dir == kRootIno && TRY(next_removed_tree(tx, kNoIno)) == kNoIno) return 0;
      return TRY(totals_below(tx, kRootIno)).further_names;
    }));
    if (to_pass > kLinksPerWalkedFile * (sum.inodes() + sum.further_names)) return Error(ENODATA);
    return to_pass == 0 ? sum : sum += TRY(linked_from_outside(store(), dir));
  };
  const Result<Totals> sum = add_up();
  if (sum.ok()) return *sum;
  const bool needs_walk =
      sum.code() == ENODATA || sum.code() == EACCES || sum.is(Error::kDamage, Error::kNoInode);
  if (needs_walk) return std::nullopt;
  return sum.error();
}

Result<std::string> PosixFilesystem::totals_xattr(const Caller& caller, Ino ino,
                                                  std::string_view figure) {
  const Result<Totals> found = totals(caller, ino);
  if (!found.ok()) return found.code() == ENOTDIR ? Error(ENODATA) : found.error();
  const std::pair<std::string_view, uint64_t> figures[] = {
      {"bytes", found->bytes()},
      {"apparent_bytes", found->apparent_bytes},
      {"files", found->files},
      {"directories", found->directories}};
  for (const auto& [name, value] : figures) {
    if (name == figure) return std::to_string(value);
  }
  return Error(ENODATA);
}

Status PosixFilesystem::set_quota(const Caller& caller, Ino dir, const QuotaChange& change) {
  if (!caller.can(CAP_SYS_ADMIN) && caller.uid != ::geteuid()) {
    return Error(EPERM, "only the user who mounted it, and root, can change a quota");
  }
  Update update(state_, caller);
  return update.run([&](ReadTransaction& tx) -> Status {
    TRY(live_directory(tx, caller, dir, 0));
    const Quota old = state_.quotas.quota_of(dir);
    const Quota quota{change.bytes.value_or(old.bytes), change.inodes.value_or(old.inodes)};
    Editor editor = TRY(update.admit({.frees_space = true}));
    if (quota == Quota() && old == Quota()) return Error(ENOENT, "it has no quota");
    if (quota != Quota() && options_.enforces_quotas && !state_.ledger.is_counted()) {
      return Error(ENODATA, "it has no totals until it is next opened for writing");
    }
    state_.quotas.set(editor.store, dir, quota);
    return {};
  });
}

Result<std::vector<QuotaReport>> PosixFilesystem::list_quotas(const Caller& caller, Ino top) {
  std::map<Ino, Quota> all;
  TRY(store().view([&](ReadTransaction& tx) -> Status {
    const Inode inode = TRY(live_directory(tx, caller, top, 0));
    if (!may_see_totals(caller, inode.attr)) return Error(EACCES);
    return tx.notes(all_in(NoteList::kQuota),
                    [&](NoteKey key, std::string_view note) -> Result<bool> {
                      all[directory_of(key)] = TRY(decode_quota(note));
                      return true;
                    });
  }));
  if (state_.ledger.is_due(kUnfoldedPerQuestion)) state_.ledger.fold(store());
  std::vector<QuotaReport> reports;
  for (const std::pair<const Ino, Quota>& one : all) {
    TRY(store().view([&](ReadTransaction& tx) -> Status {
      const std::optional<std::string> path = TRY(path_between(tx, top, one.first));
      if (!path) return {};
      const Totals used = TRY(totals_below(tx, one.first));
      reports.push_back({*path, one.second, used.bytes(), used.inodes()});
      return {};
    }));
  }
  std::ranges::sort(reports, {}, &QuotaReport::path);
  return reports;
}

Result<Usage> PosixFilesystem::usage_at(Ino ino) {
  Usage usage = TRY(store().usage());
  if (traits_.read_only) return usage;
  const Result<Usage> room = store().update([&](WriteTransaction& tx) -> Result<Usage> {
    if (state_.quotas.empty()) return Error(ENODATA);
    const Inode inode = TRY(tx.inode(ino));
    return state_.quotas.room_in(tx,
                                 inode.attr.is_directory() ? ino : state_.quotas.home_of(inode));
  });
  // df shows the difference of each pair as used.
  const auto narrow = [](uint64_t& total, uint64_t& free, uint64_t limit, uint64_t left) {
    if (limit == Quota::kNoLimit) return;
    free = std::min(free, left);
    total = limit - left + free;
  };
  if (room.ok()) {
    narrow(usage.total_bytes, usage.free_bytes, room->total_bytes, room->free_bytes);
    narrow(usage.inodes, usage.free_inodes, room->inodes, room->free_inodes);
  }
  return usage;
}

}  // namespace bigdir::posix
