#include "fs/volume/clone/merge.h"

#include <absl/cleanup/cleanup.h>
#include <fmt/core.h>

#include "engine/adoption.h"
#include "engine/backend/fixed_state_backend.h"
#include "engine/backend/read_hints.h"
#include "engine/clone.h"
#include "engine/copy.h"
#include "fs/posix/batch.h"
#include "fs/volume/clone/merge_plan.h"
#include "fs/volume/gate.h"

namespace bigdir::cloning {
namespace {

using Way = MergePlan::File::Way;

// To copy more than these, it lets the volume's writers in, and plans again afterwards.
constexpr uint64_t kMaxSegmentsBehindGate = 32;

// Fetches a bucket's nodes a window at a time. Read-ahead would go on into the segments of data.
class WindowedReads final : public ForwardingBackend {
 public:
  WindowedReads(Backend& clone, const UsageTable& usage_table)
      : ForwardingBackend(clone), segments_(usage_table.segments()) {}

  Status read(SegmentId segment, uint64_t offset, std::span<char> into) override {
    const auto known = segments_.find(segment.slot);
    if (traits().appends || known == segments_.end() || known->second.serial != segment.serial ||
        offset >= known->second.length) {
      return inner().read(segment, offset, into);
    }
    const PlannedReads planned;
    if (const uint64_t start = offset - offset % kMiB;
        fetched_.emplace(segment.serial, start).second) {
      std::string window(std::min(known->second.length - start, kMiB), '\0');
      TRY(inner().read(segment, start, window));
    }
    return inner().read(segment, offset, into);
  }

 private:
  const UsageTable::Segments& segments_;
  absl::flat_hash_set<std::pair<uint64_t, uint64_t>> fetched_;
};

// Whatever can fail is done before the first change: a plan, the pages, and space for the records.
class Merge {
 public:
  Merge(const OpenParent& parent, const Sides& sides, Backend& stored, const Recovered& state)
      : parent_(parent),
        sides_(sides),
        stored_(stored),
        state_(state),
        adoption_(parent.writer(), stored, state),
        batch_(parent.fs) {}

  Result<MergeReport> run(Pin pin, Prefer prefer) {
    const ChangedNames changed =
        TRY(find_changed_names(sides_.base.volume(), sides_.clone.volume(), sides_.first_new));
    Gate& gate = parent_.volume.gate();
    const absl::Cleanup reopen = [&] { gate.set(Gate::Bars::kNone); };
    const auto make_plan = [&]() -> Result<bool> {
      // What the kernel still holds of these files is a change too.
      for (const auto& [dir, names] : changed) {
        for (const auto& [name, inos] : names) batch_.collect_writes(inos.before);
      }
      TRY(gate.close());
      TRY(parent_.volume.sync());  // So that every page has a pointer.
      plan_ = TRY(plan_merge(sides_, changed, prefer));
      return prefer != Prefer::kNeither || plan_.report.conflict_count == 0;
    };
    if (!TRY(make_plan())) return plan_.report;
    if (plan_.has_xattrs && !parent_.fs.traits().xattrs)
      return Error(ENOTSUP, "the clone has extended attributes, and the writer has 'noxattr'");
    TRY(want_pages());
    const bool takes_long = TRY(adoption_.count_segments_to_copy()) > kMaxSegmentsBehindGate;
    if (takes_long) gate.set(Gate::Bars::kNone);
    TRY(adoption_.copy_segments());
    if (takes_long && !TRY(make_plan())) return plan_.report;
    TRY(copy_other_pages());

    // A writer of the clone may have reused the space of what was copied.
    pin.merged_state = state_digest(state_.superblock);
    if (state_digest(TRY(decode_superblock(TRY(stored_.read_superblock())))) != pin.merged_state)
      return Error(EBUSY, "the clone has changed meanwhile");
    TRY(adoption_.commit(renumbering_, pin, record_bytes(), [&] {
      gate.set(Gate::Bars::kAll);
      Status applied = apply(pin.id);
      gate.set(Gate::Bars::kUpdates);
      return applied;
    }));
    plan_.report.is_applied = true;
    return plan_.report;
  }

 private:
  Engine& engine() const { return parent_.volume.engine(); }
  bool is_own(const Pointer& page) const { return !state_.usage_table.is_inherited(page.segment); }

  // Where a page of such a file is in the volume, unless it must be written anew.
  std::optional<Pointer> place_of(const Pointer& page, Way way) const {
    if (way == Way::kCopied) return std::nullopt;
    return is_own(page) ? adoption_.find(page) : page;
  }

  Status for_each_pointer(Ino file, absl::FunctionRef<Status(uint64_t, const Pointer&)> visit) {
    return sides_.clone.for_each_page(file, [&](const PageRecords& piece) -> Status {
      for (const auto& [offset, value] : piece.records)
        TRY(visit(offset, TRY(parse_pointer(value))));
      return {};
    });
  }

  Status want_pages() {
    for (const auto& [ino, file] : plan_.files) {
      if (file.way != Way::kNew && file.way != Way::kUpdated) continue;
      TRY(for_each_pointer(ino, [&](uint64_t /*offset*/, const Pointer& page) {
        if (is_own(page)) adoption_.want(page);
        return Status();
      }));
    }
    return {};
  }

  // A page names its file, so this also settles the numbers. New directories take the first, then
  // come the copies, and then the clone's own files, at the distances that they had.
  Status copy_other_pages() {
    uint64_t next = 0;
    TRY(engine().view([&](kv::ReadTransaction& tx) {
      next = tx.state().counters[kNextIno];
      return Status();
    }));
    next += std::ranges::count(plan_.directories, kNoIno, &MergePlan::Directory::in_volume);
    for (const auto& [ino, file] : plan_.files) {
      if (file.way == Way::kCopied) copies_[ino] = Ino{next++};
    }
    renumbering_ = {raw(sides_.first_new), next};
    for (const auto& [ino, file] : plan_.files) {
      if (file.way == Way::kLinked) continue;
      const auto copy = [&, way = file.way, to = number_of(ino)](uint64_t offset,
                                                                 const Pointer& page) -> Status {
        ++page_records_;
        if (!place_of(page, way))
          rewritten_.push_back(TRY(adoption_.copy_page(page, page_key(to, offset))));
        return {};
      };
      TRY(for_each_pointer(ino, copy));
    }
    return {};
  }

  Ino number_of(Ino in_clone) const {
    const auto copy = copies_.find(in_clone);
    if (copy != copies_.end()) return copy->second;
    return Ino{renumbering_.apply(page_key(in_clone, 0)).object()};
  }

  // Generous, since none of it is freed before the end: the log, the tree, and the nodes that are
  // written again, each twice in a file.
  uint64_t record_bytes() const {
    const uint64_t paths = plan_.report.changes + plan_.directories.size();
    uint64_t scattered = plan_.dropped.size() + copies_.size();
    for (const MergePlan::Directory& dir : plan_.directories) scattered += dir.in_volume != kNoIno;
    uint64_t name_bytes = 0;
    for (const auto& [ino, file] : plan_.files) name_bytes += file.names[0].name.size();
    uint64_t tree_bytes = 0;
    (void)engine().view([&](kv::ReadTransaction& tx) {
      tree_bytes = tx.state().checkpoint.tree_bytes;
      return Status();
    });
    return 4 * (160 * paths + 40 * page_records_ + name_bytes + plan_.property_bytes) +
           2 * std::min(4 * scattered * parent_.options.tuning.node_bytes, 2 * tree_bytes);
  }

  Status apply(uint64_t pin) {
    std::vector<MergePlan::Name> doomed;
    for (const MergePlan::Dropped& dropped : plan_.dropped) {
      if (dropped.successor == kNoIno) {
        doomed.push_back(dropped.name);
      } else if (must_step_aside(dropped)) {
        doomed.push_back(
            {dropped.name.directory, fmt::format(".bigdir-merge-{:x}-{}", pin, doomed.size())});
        const Ino dir = directory_of(dropped.name);
        TRY(parent_.fs.rename(
            caller_, {dir, dropped.name.name, dir, doomed.back().name, RenameMode::kNoReplace}));
      }
    }
    for (MergePlan::Directory& dir : plan_.directories) {
      if (dir.in_volume != kNoIno) continue;
      dir.in_volume = TRY(make(*TRY(sides_.clone.item(dir.in_clone)), dir.name));
    }
    for (const auto& [ino, file] : plan_.files) TRY(apply_file(ino, file));
    // The dead pages of a copied segment must name no later file.
    TRY(skip_to(number_of(Ino{state_.superblock.counters[kNextIno]})));
    for (const MergePlan::Name& name : doomed)
      TRY(parent_.fs.remove(caller_, directory_of(name), name.name, {.reach = Reach::kTree}));
    for (const MergePlan::Directory& dir : plan_.directories) TRY(apply_attributes(dir));
    return {};
  }

  // Otherwise its successor replaces it, and has its place in the listing.
  bool must_step_aside(const MergePlan::Dropped& dropped) const {
    if (dropped.is_directory || !plan_.files.contains(dropped.successor)) return true;
    const auto file = plan_.files.find(dropped.ino);
    // It must not lose its last name before it has its new one.
    return dropped.ino != dropped.successor && file != plan_.files.end() &&
           (file->second.way == Way::kLinked || file->second.way == Way::kUpdated);
  }

  Ino directory_of(const MergePlan::Name& name) const {
    return plan_.directories[name.directory].in_volume;
  }

  Result<Ino> make(const Item& item, const MergePlan::Name& name) {
    const Attr& attr = item.inode.attr;
    const NewInode what{.mode = attr.mode,
                        .device = attr.device,
                        .symlink_target = item.target,
                        .original = Original{attr.uid, attr.gid, attr.atime, attr.mtime}};
    return TRY(parent_.fs.make(caller_, {directory_of(name), name.name, true}, what)).ino;
  }

  Status skip_to(Ino next) {
    return engine().update([&](kv::WriteTransaction& tx) {
      tx.counters()[kNextIno] = std::max(tx.counters()[kNextIno], raw(next));
      tx.counters()[kHasMerged] = 1;
      return Status();
    });
  }

  Status apply_file(Ino in_clone, const MergePlan::File& file) {
    TRY(check_interrupt());
    const Item item = *TRY(sides_.clone.item(in_clone));
    const Ino ino = number_of(in_clone);
    std::span names(file.names);
    if (file.way == Way::kNew || file.way == Way::kCopied) {
      TRY(skip_to(ino));
      if (TRY(make(item, names.front())) != ino) return damaged("volume: a number is out of order");
      names = names.subspan(1);
    }
    for (const MergePlan::Name& name : names)
      TRY(parent_.fs.link(caller_, ino, {directory_of(name), name.name, true}));
    if (file.way == Way::kLinked) return {};
    TRY(sides_.clone.for_each_page(
        in_clone, [&](const PageRecords& piece) { return apply_pages(ino, file.way, piece); }));
    return batch_.assign(ino, item.inode.attr, item.xattrs);
  }

  Status apply_pages(Ino ino, Way way, PageRecords piece) {
    for (auto& [offset, value] : piece.records) {
      std::optional<Pointer> page = place_of(TRY(parse_pointer(value)), way);
      if (!page) {
        page = rewritten_.front();
        rewritten_.pop_front();
      }
      value = encoded(*page).view();
    }
    // An update keeps its number, and so its keys.
    if (way == Way::kUpdated) {
      const PageRecords present = TRY(sides_.volume.pages(piece.keys));
      if (present.keys.end == piece.keys.end && present.records == piece.records) return {};
    }
    return engine().update([&](kv::WriteTransaction& tx) -> Status {
      TRY(engine().admit(tx, 0, Intent::kGrow));
      if (way == Way::kUpdated) tx.erase(piece.keys);
      for (const auto& [offset, value] : piece.records) tx.put(page_key(ino, offset), value);
      return {};
    });
  }

  Status apply_attributes(const MergePlan::Directory& dir) {
    if (!dir.takes_attributes && !dir.takes_mtime) return {};
    const Item theirs = *TRY(sides_.clone.item(dir.in_clone));
    const Item ours = *TRY(sides_.volume.item(dir.in_volume));
    Item merged = dir.takes_attributes ? theirs : ours;
    merged.inode.attr.mtime = (dir.takes_mtime ? theirs : ours).inode.attr.mtime;
    return batch_.assign(dir.in_volume, merged.inode.attr, merged.xattrs);
  }

  const OpenParent& parent_;
  const Sides& sides_;
  Backend& stored_;
  const Recovered& state_;
  const Caller caller_ = Caller::checked().counting_lookups(false);
  Adoption adoption_;
  posix::Batch batch_;
  MergePlan plan_;
  Renumbering renumbering_;
  absl::flat_hash_map<Ino, Ino> copies_;
  std::deque<Pointer> rewritten_;  // In the order of files and offsets.
  uint64_t page_records_ = 0;
};

}  // namespace

Result<MergeReport> merge_into(const OpenParent& parent, const PinnedState& pinned, Backend& clone,
                               const Superblock& superblock, Prefer prefer) {
  const VolumeOptions options{.read_only = true,
                              .memory_bytes = parent.options.memory_bytes / 8,
                              .tuning = parent.options.tuning};
  FixedStateBackend base_state(borrow(parent.backend()), encode_superblock(pinned.superblock));
  const std::unique_ptr<Backend> whole =
      with_parent(borrow(clone), borrow(parent.backend()), superblock.parent.first_serial);
  FixedStateBackend clone_state(borrow(*whole), encode_superblock(superblock));
  const auto base = TRY(open_volume(borrow(base_state), options, parent.environment));

  EngineContext context(clone_state, {.read_only = true}, parent.environment);
  const Recovered state = TRY(recover_to_copy(context));
  const auto changed =
      TRY(open_volume(std::make_unique<WindowedReads>(clone_state, state.usage_table), options,
                      parent.environment));
  const Sides sides{TreeReader(*base), TreeReader(*changed), TreeReader(parent.volume),
                    Ino{pinned.superblock.counters[kNextIno]}, !parent.kernel_owns_sizes};
  return Merge(parent, sides, *whole, state).run(pinned.pin, prefer);
}

}  // namespace bigdir::cloning
