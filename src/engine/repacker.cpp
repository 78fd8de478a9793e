#include "engine/repacker.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "engine/sharing.h"
#include "engine/space_reserve.h"

namespace bigdir {

Result<bool> Repacker::repack(const CleaningPolicy& policy) {
  if (checkpointer_.usage_table().snapshots().empty() || checkpointer_.held_below() != 0)
    return false;
  if (is_under_way_ && TRY(empty(candidates(policy)))) return true;

  // A census reads all that the snapshots alone have, so in the background it waits for a fair
  // chance.
  const uint64_t unexplained = unexplained_bytes(policy);
  explained_bytes_ = std::min(explained_bytes_, unexplained);
  const bool is_due =
      policy.min_gain_bytes == 0
          ? unexplained > 0
          : unexplained - explained_bytes_ >= std::max(policy.min_gain_bytes, explained_bytes_ / 4);
  if (std::exchange(is_under_way_, false) && policy.min_gain_bytes != 0) {
    explained_bytes_ = unexplained;
    return false;
  }
  if (!is_due) return false;

  // What lies below a damaged node is not known, so nothing can be given up.
  const Status counted = take_census();
  if (!counted.is(Error::kDamage)) TRY(counted);
  is_under_way_ = counted.ok() && TRY(empty(candidates(policy)));
  if (!is_under_way_) explained_bytes_ = unexplained;
  return is_under_way_;
}

bool Repacker::may_move(SegmentId id, const Segment& segment) {
  const UsageTable& usage_table = checkpointer_.usage_table();
  return usage_table.held_by_snapshot(segment) && !usage_table.held_by_pin(segment) &&
         !checkpointer_.is_open(id);
}

uint64_t Repacker::unexplained_bytes(const CleaningPolicy& policy) {
  const UsageTable& usage_table = checkpointer_.usage_table();
  uint64_t bytes = 0;
  for (const auto& [slot, segment] : usage_table.segments()) {
    const Victim at_best{{slot, segment.serial}, segment, segment.used_bytes()};
    if (may_move(at_best.id, segment) && policy.wants(at_best, context_.backend)) {
      bytes += footprint_of(segment, context_.backend) - segment.used_bytes();
    }
  }
  return bytes;
}

Status Repacker::take_census() {
  // After a crash, the log has pages in segments that are not open, and they must be counted.
  if (checkpointer_.has_changes()) TRY(checkpointer_.checkpoint());
  UsageTable& usage_table = checkpointer_.usage_table();
  usage_table.forget_census();
  absl::flat_hash_map<uint32_t, uint64_t> needed;  // By slot.
  for (const auto& [slot, segment] : usage_table.segments()) {
    if (may_move({slot, segment.serial}, segment)) needed[slot] = segment.live_bytes;
  }

  // Writers must not wait for the end of it, so it makes the checkpoints that they need.
  const std::vector<Pointer> trees = usage_table.trees(context_.peek(&State::checkpoint));
  const Checkpointer::Hold hold = checkpointer_.hold();
  const auto read = [&](const Pointer& node) -> Result<NodeRef> {
    checkpointer_.mutex.assume_held();
    if (context_.peek(&State::memtable_bytes) >= context_.settings.memtable_bytes / 2)
      TRY(checkpointer_.checkpoint());
    return context_.node(node);
  };
  TRY(for_each_held_block(
      trees, read, [&](Holders holders) { return holders.last + 1 < trees.size(); },
      [&](const HeldBlock& block) {
        if (usage_table.is_inherited(block.pointer.segment)) return Status();
        for (const Pointer& copy : Copies(block.pointer)) {
          if (const auto found = needed.find(copy.segment.slot); found != needed.end())
            found->second += copy.length;
        }
        return Status();
      }));
  for (const auto& [slot, bytes] : needed) usage_table.set_census(slot, bytes);
  return {};
}

std::vector<Victim> Repacker::candidates(const CleaningPolicy& policy) {
  const UsageTable& usage_table = checkpointer_.usage_table();
  std::vector<Victim> victims;
  for (const auto& [slot, segment] : usage_table.segments()) {
    if (!segment.census_bytes || !usage_table.held_by_snapshot(segment)) continue;
    const Victim victim{
        {slot, segment.serial}, segment, *segment.census_bytes + segment.usage_table_bytes};
    if (policy.wants(victim, context_.backend)) victims.push_back(victim);
  }
  return policy.choose(std::move(victims), context_.backend);
}

Result<CheckpointPlan> Repacker::plan_for(std::vector<Victim>& victims) {
  constexpr uint64_t kMemoryPerBlock = 128;
  CheckpointPlan plan;
  std::vector<Key> owners;
  absl::flat_hash_set<uint64_t> serials;
  uint64_t moving = 0;
  const UsageTable& usage_table = checkpointer_.usage_table();
  SegmentId scanned;
  const auto note = [&](const ScannedBlock& block) {
    if (block.kind == BlockKind::kUsageNode) plan.touched_in_usage_table.push_back(block.owner);
    if (block.kind == BlockKind::kNode) owners.push_back(block.owner);
    if (block.kind == BlockKind::kPage)
      owners.push_back(usage_table.key_of_page(scanned, block.owner));
    return Status();
  };
  for (const Victim& victim : victims) {
    if (moving > context_.settings.dirty_bytes / 2 ||
        owners.size() * kMemoryPerBlock > context_.settings.memtable_bytes) {
      break;
    }
    scanned = victim.id;
    serials.insert(victim.id.serial);
    moving += victim.needed_bytes;
    if (victim.needed_bytes > 0)
      TRY(scan_segment(context_.backend, {victim.id, victim.segment.length}, is_engine_block,
                       note));
  }
  victims.resize(serials.size());
  std::ranges::sort(owners);
  plan.relocation = {std::move(owners), [serials = std::move(serials)](const Pointer& block) {
                       return serials.contains(block.segment.serial) ||
                              serials.contains(block.twin.serial);
                     }};
  return plan;
}

Result<bool> Repacker::empty(std::vector<Victim> victims) {
  UsageTable& usage_table = checkpointer_.usage_table();
  for (; !victims.empty(); victims.resize(victims.size() / 2)) {
    CheckpointPlan plan = TRY(plan_for(victims));
    const uint64_t bytes = TRY(relocation_bytes(context_, usage_table, *plan.relocation));
    uint64_t freed = 0;
    for (const Victim& victim : victims) freed += footprint_of(victim.segment, context_.backend);
    // Every snapshot's way to a block is rewritten, which may cost more than the segments hold.
    if (bytes + bytes / 32 >= freed) continue;
    const uint64_t floor = SpaceReserve(context_, slots_).floor_bytes();
    if (bytes > 0 && !TRY(has_space_for(floor + bytes, context_, slots_))) continue;

    TRY(checkpointer_.checkpoint(std::move(plan)));
    moved_bytes_ += bytes;
    for (const Victim& victim : victims) usage_table.end_repacking(victim.id, victim.segment);
    return true;
  }
  return false;
}

}  // namespace bigdir
