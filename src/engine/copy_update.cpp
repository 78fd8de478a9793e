// Bringing an earlier copy up to date.

#include "engine/copy.h"

#include "engine/displacement.h"
#include "engine/page_reads.h"
#include "engine/sharing.h"

namespace bigdir {
namespace {

constexpr size_t kPagesPerVerification = 1024;
constexpr size_t kSegmentsToCompare = 3;

Error diverged() {
  return {EINVAL, "it is newer than the source, or has changes that the source lacks"};
}

Status check_is_earlier_copy(const Superblock& copy, const Superblock& source) {
  if (source.is_clone()) return Error(EINVAL, "the copy of a clone cannot be updated");
  if (copy.uuid != source.uuid) return Error(EINVAL, "it is a copy of another volume, or of none");
  if (!is_unchanged_copy(copy)) return Error(EINVAL, "it has changes of its own, or is not a copy");
  const Revision has = copy.revision();
  if (has == source.revision() &&
      (copy.checkpoint.tree != source.checkpoint.tree || copy.log.last != source.log.last)) {
    return diverged();
  }
  // A volume that was restored from a copy goes on from where that was.
  if (has.leads_to(source.revision()) || (source.branch != 0 && has.leads_to(source.origin)))
    return {};
  return diverged();
}

// Of the segments that are needed. That is the order of a bucket's read-ahead.
using Slots = absl::btree_multimap<uint64_t, uint32_t>;
Slots slots_by_serial(const UsageTable::Segments& segments) {
  Slots slots;
  for (const auto& [slot, segment] : segments) {
    if (segment.unneeded_since == 0) slots.emplace(segment.serial, slot);
  }
  return slots;
}

class CopyUpdate {
 public:
  CopyUpdate(Backend& from, Backend& to, Environment& environment)
      : from_(from),
        to_(to),
        environment_(environment),
        source_context_(from, {.read_only = true}, environment) {}

  Status run() {
    source_ = TRY(recover_to_copy(source_context_));
    {
      EngineContext context(to_, {.read_only = true}, environment_);
      copy_ = TRY(recover_to_copy(context));
    }
    TRY(to_.named(check_is_earlier_copy(copy_.superblock, source_.superblock)));
    if (copy_.superblock.revision() == source_.superblock.revision()) return {};
    wanted_ = TRY(from_.named(segments_in_use(source_)));
    present_ = TRY(to_.named(segments_in_use(copy_)));
    for (const auto& [slot, segment] : present_)
      first_new_serial_ = std::max(first_new_serial_, segment.serial + 1);
    TRY(check_same_history());
    TRY(pin_snapshots(to_, copy_.usage_table, PinMode::kExclusive));

    Superblock superblock = superblock_for_copy(source_.superblock, from_, to_, environment_);
    if (to_.traits().appends) superblock.displacement = TRY(to_.named(avoid_present_segments()));
    DisplacedBackend target(to_, superblock.displacement);
    TRY(send(target));
    TRY(verify(target));

    // Damage must not make a file fall back to the earlier state, whose slots are then reused.
    for (int copies = to_.traits().appends ? 2 : 1; copies > 0; --copies)
      TRY(to_.named(to_.write_superblock(encode_superblock(superblock))));
    TRY(settle(to_, environment_));
    to_.begin_closing();
    TRY(to_.named(to_.remove_all_but(source_.segments)));
    return to_.named(to_.sync());
  }

 private:
  // What the copy needs in this slot.
  const Segment* present_in(uint32_t slot) const {
    const auto found = present_.find(slot);
    return found == present_.end() || found->second.unneeded_since != 0 ? nullptr : &found->second;
  }

  // Revisions cannot tell apart two volumes that went on from one file, as after cp or the
  // restoring of a virtual machine. From then on, each has given the same serials to other
  // segments.
  Status check_same_history() {
    const Slots in_source = slots_by_serial(wanted_);
    const Slots in_copy = slots_by_serial(present_);
    size_t compared = 0;
    for (auto newest = in_copy.rbegin(); newest != in_copy.rend(); ++newest) {
      const auto [serial, slot] = *newest;
      const auto same = in_source.find(serial);
      if (same == in_source.end()) continue;
      if (same->second != slot ||
          (compared++ < kSegmentsToCompare && TRY(ends_differently({slot, serial})))) {
        return diverged().within(to_.name());
      }
    }
    return {};
  }

  // Compares the last sector that both have of a segment.
  Result<bool> ends_differently(SegmentId id) {
    const uint64_t length = std::min(wanted_.at(id.slot).length, present_.at(id.slot).length);
    if (length == 0) return false;
    const auto sector_in = [&](Backend& backend) -> Result<std::string> {
      std::string sector(kSectorBytes, '\0');
      TRY(backend.named(backend.read(id, round_up(length, kSectorBytes) - kSectorBytes, sector)));
      return sector;
    };
    const Result<std::string> ours = sector_in(from_);
    const Result<std::string> theirs = sector_in(to_);
    if (ours.is(Error::kDamage) || theirs.is(Error::kDamage)) return false;
    return TRY(ours) != TRY(theirs);
  }

  // The source may have reused slots whose earlier segments the copy needs until the end.
  Result<Displacement> avoid_present_segments() const {
    Displacement around{.first_serial = first_new_serial_, .first_slot = UINT32_MAX};
    for (const auto& [slot, segment] : wanted_) {
      const Segment* present = present_in(slot);
      if (present == nullptr || present->serial == segment.serial || segment.unneeded_since != 0)
        continue;
      // Every older segment of the source was in its slot when the copy was made.
      if (segment.serial < around.first_serial) return diverged();
      around.first_slot = std::min(around.first_slot, slot);
      around.end_slot = slot + 1;
    }
    if (around.end_slot == 0) return Displacement();
    around.distance =
        std::max(wanted_.rbegin()->first, present_.rbegin()->first) + 1 - around.first_slot;
    return around;
  }

  Status send(Backend& target) {
    for (const auto& [serial, slot] : slots_by_serial(wanted_)) {
      const SegmentId id{slot, serial};
      const Segment* present = present_in(slot);
      const bool has_start = present != nullptr && present->serial == serial;
      const uint64_t has = has_start ? round_up(present->length, kSectorBytes) : 0;
      const uint64_t length = wanted_.at(slot).length;
      if (has >= length) continue;
      TRY(copy_sectors(from_, target, id, to_.traits().appends ? has : 0, length));
      TRY(to_.named(to_.seal(id)));
    }
    TRY(extend_file());
    return to_.named(to_.sync());
  }

  Status extend_file() {
    if (!to_.traits().appends || wanted_.empty()) return {};
    const auto& [slot, last] = *wanted_.rbegin();
    const Segment* present = present_in(slot);
    const bool reaches =
        present != nullptr && round_up(present->length, kSectorBytes) >= last.length;
    return last.unneeded_since == 0 || reaches ? Status() : end_file_with(to_, slot, last);
  }

  // Reads every block that the new state has and the earlier one lacks. Those that were to be there
  // already show whether it really was an earlier state.
  Status verify(Backend& target) {
    // An upload has a checksum of its own.
    const bool trusts_sent = from_.traits().appends && !to_.traits().appends;
    std::array<std::vector<PageRead>, 2> pending;  // Of the target, and of the source.
    const auto read_pending = [&](size_t least) -> Status {
      for (const size_t i : {0, 1}) {
        Pointer culprit;
        if (pending[i].size() >= least)
          TRY(read_pages(i == 0 ? target : from_, std::exchange(pending[i], {}), culprit));
      }
      return {};
    };
    const auto is_trusted = [&](const Pointer& block) {
      return trusts_sent && block.segment.serial >= first_new_serial_;
    };
    const auto add_page = [&](const Pointer& page) {
      pending[is_trusted(page) ? 1 : 0].push_back({page});
      return read_pending(kPagesPerVerification);
    };

    std::vector<Pointer> trees = copy_.usage_table.trees(copy_.superblock.checkpoint);
    const size_t earlier_trees = trees.size();
    std::ranges::copy(source_.usage_table.trees(source_.superblock.checkpoint),
                      std::back_inserter(trees));
    const auto verify_all = [&]() -> Status {
      TRY(read_log(target, source_.superblock.log));
      TRY(UsageTable().load(target, source_.superblock.checkpoint.usage_table));
      TRY(for_each_held_block(
          trees,
          [&](const Pointer& node) {
            return read_node(is_trusted(node) ? from_ : target, node, BlockKind::kNode);
          },
          [&](Holders holders) { return holders.first >= earlier_trees; },
          [&](const HeldBlock& block) {
            return block.kind == BlockKind::kPage ? add_page(block.pointer) : Status();
          }));
      TRY(for_each_logged_page(source_context_, add_page));
      return read_pending(1);
    };
    const Status sound = verify_all();
    return (sound.is(Error::kDamage) ? from_ : to_).named(sound);
  }

  Backend& from_;
  Backend& to_;
  Environment& environment_;
  EngineContext source_context_;
  Recovered source_;
  Recovered copy_;
  UsageTable::Segments wanted_;
  UsageTable::Segments present_;
  uint64_t first_new_serial_ = 1;
};

}  // namespace

bool is_unchanged_copy(const Superblock& superblock) {
  return superblock.branch != 0 && superblock.revision() == superblock.origin;
}

Status update_copy(Backend& from, Backend& to, Environment& environment) {
  return CopyUpdate(from, to, environment).run();
}

}  // namespace bigdir
