#include "fs/posix/reclaimer.h"

#include "base/log.h"
#include "fs/posix/damage.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

using namespace std::chrono_literals;

constexpr size_t kFilesPerSlice = 64;
constexpr uint64_t kRecordBytesPerFile = 64;
// A command that only removes a tree has closed the volume by then, and need not wait for a slice.
constexpr Duration kFirstPause = 200ms;
// The store's lock is not fair: without a pause, nobody else would get it.
constexpr Duration kPauseBetweenSlices = 20us;
constexpr Duration kPauseAfterError = 10s;
constexpr Duration kPauseWhileDeferred = 1s;

constexpr Caller kBackground = Caller::checked();

}  // namespace

// Entries of one directory that are removed in one transaction.
struct Reclaimer::Slice {
  struct Victim {
    std::string name;
    Position position;
    Target target;
    Standing standing;

    Entry entry() const { return {name, position, target.inode.ino(), target.inode.attr.type()}; }
  };

  Inode dir;
  std::vector<Victim> victims;
  Position end{};
  bool is_last = true;
  std::optional<Target> full_subdirectory;  // What cut it short, and must be emptied first.
};

void Reclaimer::note_detached(absl::btree_set<Ino>& directories) {
  const Lock lock(mutex_);
  has_detached_ = true;
  if (directories.size() > detached_.size()) detached_.swap(directories);
  detached_.insert(directories.begin(), directories.end());
}

void Reclaimer::report(Stats& stats) const {
  const Lock lock(mutex_);
  stats["reclaim.waiting_trees"] = trees_.size();
  stats["reclaim.freed_files"] = freed_files_;
}

Status Reclaimer::unlink_linked_files(Ino dir) {
  for (Cursor cursor{dir};;) {
    Slice slice;
    Update update(state_, kBackground);
    TRY(update.run([&](ReadTransaction& tx) -> Status {
      slice = TRY(gather(tx, cursor, Take::kLinkedFiles));
      const Lock lock(mutex_);
      if (!slice.victims.empty()) TRY(remove(update, slice));
      return {};
    }));
    if (slice.is_last) return {};
    cursor.after = slice.end;
  }
}

void Reclaimer::add_tree(Ino top) {
  {
    const Lock lock(mutex_);
    trees_.push_back(top);
  }
  bool is_first = false;
  std::call_once(started_, [&] {
    worker_.start("bigdir-reclaim", [this] { return run_in_background(); });
    is_first = true;
  });
  if (!is_first) worker_.wake();
}

Status Reclaimer::finish(absl::FunctionRef<Status(uint64_t files)> on_progress) {
  while (const std::optional<uint64_t> freed = TRY(free_some())) TRY(on_progress(*freed));
  return {};
}

void Reclaimer::stop() {
  std::call_once(started_, [] {});
  worker_.stop();
}

NextRun Reclaimer::run_in_background() {
  if (!std::exchange(has_waited_, true)) return kFirstPause;
  if (state_.store->defers_housekeeping()) return kPauseWhileDeferred;
  const Result<std::optional<uint64_t>> freed = free_some();
  if (freed.ok()) return freed->has_value() ? NextRun(kPauseBetweenSlices) : std::nullopt;
  if (std::exchange(last_error_, freed.code()) != freed.code()) {
    log_line(freed.error().within("cannot free removed files").message());
  }
  return kPauseAfterError;
}

Result<std::optional<uint64_t>> Reclaimer::free_some() {
  std::optional<uint64_t> freed;
  Update update(state_, kBackground);
  const Status updated = update.run([&](ReadTransaction& tx) -> Status {
    const Lock lock(mutex_);
    if (trees_.empty()) return {};
    TRY(free_slice(tx, update));
    freed = freed_files_;
    return {};
  });
  if (updated.ok()) return freed;
  // A damaged tree must not hold up the others.
  const Lock lock(mutex_);
  if (!trees_.empty()) std::rotate(trees_.begin(), trees_.begin() + 1, trees_.end());
  path_.clear();
  return updated.error();
}

Status Reclaimer::free_slice(ReadTransaction& tx, Update& update) {
  if (path_.empty()) path_.push_back({trees_.front()});
  Slice slice = TRY(gather(tx, path_.back(), Take::kAll));
  // Any that remain are lost.
  if (slice.is_last) slice.dir.entries = slice.victims.size();
  Editor editor = TRY(remove(update, slice));

  freed_files_ += slice.victims.size();
  path_.back().after = slice.end;
  if (const std::optional<Target>& next = slice.full_subdirectory) {
    if (next->state == Target::State::kLost) editor.put(next->inode);
    path_.push_back({next->inode.ino()});
  }
  if (slice.is_last) path_.pop_back();
  if (path_.empty()) {
    editor.store.remove_orphan(slice.dir.ino());
    editor.drop_link(slice.dir);
    detached_.erase(slice.dir.ino());
    has_detached_ = !detached_.empty();
    trees_.pop_front();
  }
  return {};
}

Result<Reclaimer::Slice> Reclaimer::gather(ReadTransaction& tx, const Cursor& cursor, Take take) {
  Result<Inode> dir = tx.inode(cursor.dir);
  if (dir.is(Error::kDamage) && take == Take::kAll) {
    dir = placeholder(cursor.dir, FileType::kDirectory, kNoIno);
    dir->attr.links = 0;
  }
  Slice slice{.dir = TRY(dir), .end = cursor.after};
  if (slice.dir.entries == 0) return slice;
  size_t seen = 0;
  const auto consider = [&](const Entry& entry) -> Result<bool> {
    if (seen++ == kFilesPerSlice) return false;
    const Target target = TRY(target_of(tx, slice.dir, entry));
    const Inode& child = target.inode;
    const bool is_linked = !child.attr.is_directory() && child.attr.links > 1;
    const auto is_same = [&](const Slice::Victim& other) {
      return other.target.inode.ino() == entry.ino;
    };
    // The second name must see the count that the first leaves.
    if (is_linked && std::ranges::any_of(slice.victims, is_same)) return false;
    if (take == Take::kAll && child.entries > 0) {
      slice.full_subdirectory = target;
      return false;
    }
    if (take == Take::kAll || is_linked) {
      slice.victims.push_back({std::string(entry.name), entry.position, target});
    }
    slice.end = entry.position;
    return true;
  };
  TRY(ignoring_damage(tx.list(slice.dir, cursor.after, slice.dir.next_stamp,
                              [&](const Entry& entry) -> Result<bool> {
                                slice.is_last = TRY(consider(entry));
                                return slice.is_last;
                              })));
  return slice;
}

Result<Editor> Reclaimer::remove(Update& update, Slice& slice) {
  for (Slice::Victim& victim : slice.victims) {
    TRY(update.read_standing(slice.dir.ino(), victim.entry(), victim.target.inode,
                             victim.standing));
  }
  Editor editor =
      TRY(update.admit({.bytes = slice.victims.size() * kRecordBytesPerFile, .frees_space = true}));

  const bool is_top = slice.dir.attr.links == 0;
  for (Slice::Victim& victim : slice.victims) {
    const Entry entry = victim.entry();
    editor.unlink(slice.dir, entry, victim.target, victim.standing);
    if (entry.type == FileType::kDirectory) detached_.erase(entry.ino);
  }
  if (is_top) slice.dir.attr.links = 0;
  editor.put(slice.dir);
  return editor;
}

}  // namespace bigdir::posix
