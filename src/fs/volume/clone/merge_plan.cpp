#include "fs/volume/clone/merge_plan.h"

#include "base/interrupt.h"
#include "fs/posix/rules.h"
#include "fs/volume/paths.h"

namespace bigdir::cloning {
namespace {

constexpr size_t kMaxNamedConflicts = 1000;
constexpr size_t kMaxConflictBytes = 512 * kKiB;

using MaybeItem = std::optional<Item>;

bool is_directory(const MaybeItem& item) { return item && item->is_directory(); }

class Planner {
 public:
  Planner(const Sides& sides, const ChangedNames& changed, Prefer prefer)
      : sides_(sides), changed_(changed), prefer_(prefer) {}

  Result<MergePlan> run() {
    plan_.directories.push_back({.in_clone = kRootIno, .in_volume = kRootIno});
    in_base_.push_back(kRootIno);
    // Without recursion, since a tree may be of any depth.
    for (size_t i = 0; i < plan_.directories.size(); ++i) TRY(merge_directory(i));
    TRY(choose_ways());
    return std::move(plan_);
  }

 private:
  using Name = MergePlan::Name;

  // One path.
  struct Versions {
    MaybeItem base;
    MaybeItem clone;
    MaybeItem volume;
  };

  Result<Versions> read(Ino base, Ino clone, Ino volume) const {
    return Versions{TRY(sides_.base.item(base)), TRY(sides_.clone.item(clone)),
                    TRY(sides_.volume.item(volume))};
  }

  std::string path_of(const Name& last) const {
    std::string path = "/" + last.name;
    for (size_t i = last.directory; i != 0; i = plan_.directories[i].name.directory)
      path.insert(0, "/" + plan_.directories[i].name.name);
    return path;
  }

  // Returns whether the clone wins.
  bool note_conflict(const Name& name) {
    MergeReport& report = plan_.report;
    if (++report.conflict_count <= kMaxNamedConflicts && conflict_bytes_ < kMaxConflictBytes) {
      std::string path = path_of(name);
      if ((conflict_bytes_ += path.size()) < kMaxConflictBytes)
        report.conflicts.push_back(std::move(path));
    }
    return prefer_ == Prefer::kClone;
  }

  void note_change(const MaybeItem& taken) {
    ++plan_.report.changes;
    if (!taken) return;
    plan_.property_bytes += taken->xattrs.size() + taken->target.size();
    plan_.has_xattrs |= !taken->xattrs.empty();
  }

  void merge_attributes(MergePlan::Directory& planned, const Versions& dir) {
    const auto is_as_in_base = [&](const Item& item) {
      return dir.base && have_same_attributes(item, *dir.base);
    };
    planned.takes_attributes =
        !dir.volume ||
        (!is_as_in_base(*dir.clone) && !have_same_attributes(*dir.clone, *dir.volume) &&
         (is_as_in_base(*dir.volume) || note_conflict(planned.name)));
    if (planned.takes_attributes) note_change(dir.clone);
    const auto mtime = [](const MaybeItem& item) { return item->inode.attr.mtime; };
    planned.takes_mtime = !dir.volume || (dir.base && mtime(dir.clone) != mtime(dir.base) &&
                                          mtime(dir.volume) == mtime(dir.base));
  }

  Status merge_directory(size_t index) {
    MergePlan::Directory& planned = plan_.directories[index];
    const Versions dir = TRY(read(in_base_[index], planned.in_clone, planned.in_volume));
    merge_attributes(planned, dir);
    const auto merge = [&](const std::string& name, Ino base, Ino clone) -> Status {
      TRY(check_interrupt());
      return merge_name({index, name},
                        TRY(read(base, clone, TRY(sides_.volume.find(dir.volume, name)))));
    };
    if (in_base_[index] == planned.in_clone) {
      const auto names = changed_.find(planned.in_clone);
      if (names == changed_.end()) return {};
      for (const auto& [name, inos] : names->second) TRY(merge(name, inos.before, inos.after));
      return {};
    }
    TRY(sides_.clone.for_each_entry(*dir.clone, [&](const std::string& name, Ino ino) -> Status {
      return merge(name, TRY(sides_.base.find(dir.base, name)), ino);
    }));
    if (!dir.base) return {};
    return sides_.base.for_each_entry(*dir.base, [&](const std::string& name, Ino ino) -> Status {
      return TRY(sides_.clone.find(dir.clone, name)) == kNoIno ? merge(name, ino, kNoIno)
                                                               : Status();
    });
  }

  Status merge_name(const Name& name, const Versions& at) {
    if (is_directory(at.clone) && is_directory(at.volume)) {
      plan_.directories.push_back({name, at.clone->ino(), at.volume->ino()});
      in_base_.push_back(is_directory(at.base) ? at.base->ino() : kNoIno);
      return {};
    }
    if (!TRY(takes_clone(name, at))) return {};
    if (at.volume) {
      plan_.dropped.push_back(
          {name, at.volume->ino(), at.volume->is_directory(), at.clone ? at.clone->ino() : kNoIno});
    }
    if (is_directory(at.clone)) {
      plan_.directories.push_back({name, at.clone->ino()});
      in_base_.push_back(kNoIno);
      return {};
    }
    if (at.clone) plan_.files[at.clone->ino()].names.push_back(name);
    note_change(at.clone);
    return {};
  }

  // At most one of the clone and the volume has a directory here.
  Result<bool> takes_clone(const Name& name, const Versions& at) {
    if (!at.clone && !at.volume) return false;
    const bool is_same_inode = at.clone && at.base && at.clone->ino() == at.base->ino();
    if (is_same_inode && TRY(is_within_base(sides_.clone, at.clone, at.base))) return false;
    if (TRY(is_within_base(sides_.volume, at.volume, at.base))) return true;
    if (!is_same_inode && TRY(is_within_base(sides_.clone, at.clone, at.base))) return false;
    if (at.clone && at.volume &&
        TRY(sides_.clone.is_same_file(*at.clone, sides_.volume, *at.volume)))
      return false;
    return note_conflict(name);
  }

  // Whether a side is as the base is, but for what it has removed from a directory.
  Result<bool> is_within_base(const TreeReader& side, const MaybeItem& top,
                              const MaybeItem& top_in_base) const {
    if (!top || !top_in_base) return !top && !top_in_base;
    std::vector<std::pair<Item, MaybeItem>> directories;
    bool is_within = true;
    const auto compare = [&](const Item& item, const MaybeItem& base) -> Status {
      if (item.is_directory()) directories.emplace_back(item, base);
      is_within = base && (item.is_directory() ? have_same_attributes(item, *base)
                                               : TRY(side.is_same_file(item, sides_.base, *base)));
      return {};
    };
    TRY(compare(*top, top_in_base));
    while (is_within && !directories.empty()) {
      const std::pair<Item, MaybeItem> dir = std::move(directories.back());
      directories.pop_back();
      TRY(side.for_each_entry(dir.first, [&](const std::string& name, Ino ino) -> Status {
        if (!is_within) return {};
        return compare(*TRY(side.item(ino)),
                       TRY(sides_.base.item(TRY(sides_.base.find(dir.second, name)))));
      }));
    }
    return is_within;
  }

  // A file of the base keeps its number, and its pages, unless another path would show that.
  Status choose_ways() {
    absl::flat_hash_map<Ino, size_t> dropped_names;
    for (const MergePlan::Dropped& dropped : plan_.dropped) ++dropped_names[dropped.ino];
    const auto is_dropped = [&](Ino dir) { return dropped_names.contains(dir); };
    PathFinder paths(sides_.volume.volume());
    const bool knows_names = TRY(paths.knows_names());
    for (auto& [ino, file] : plan_.files) {
      if (ino >= sides_.first_new) break;
      file.way = MergePlan::File::Way::kCopied;
      const std::optional<Inode> inode = knows_names ? TRY(paths.inode(ino)) : std::nullopt;
      const std::vector<NameIn> names = inode ? TRY(paths.names_of(*inode)) : std::vector<NameIn>();
      if (names.empty()) continue;
      const Versions versions = TRY(read(kNoIno, ino, ino));
      if (TRY(sides_.clone.is_same_file(*versions.clone, sides_.volume, *versions.volume))) {
        file.way = MergePlan::File::Way::kLinked;
        continue;
      }
      size_t going = is_dropped(ino) ? dropped_names[ino] : 0;
      for (const NameIn& name : names) {
        const std::vector<Ino> up = TRY(paths.volume().view(
            [&](ReadTransaction& tx) { return posix::path_upwards(tx, name.dir, is_dropped); }));
        going += is_dropped(up.back()) ? 1 : 0;
      }
      if (going == names.size() && sides_.may_update_in_place)
        file.way = MergePlan::File::Way::kUpdated;
    }
    return {};
  }

  const Sides& sides_;
  const ChangedNames& changed_;
  const Prefer prefer_;
  MergePlan plan_;
  std::vector<Ino> in_base_;  // For each of the plan's directories.
  size_t conflict_bytes_ = 0;
};

}  // namespace

Result<MergePlan> plan_merge(const Sides& sides, const ChangedNames& changed, Prefer prefer) {
  return Planner(sides, changed, prefer).run();
}

}  // namespace bigdir::cloning
