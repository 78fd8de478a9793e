#include "engine/cleaner.h"

#include <algorithm>

#include "engine/space_reserve.h"
#include "engine/transaction.h"

namespace bigdir {
namespace {

constexpr size_t kMaxVictims = 256;
constexpr uint64_t kPagesPerSpaceCheck = 32;

}  // namespace

std::vector<Cleaner::Victim> Cleaner::candidates(const Policy& policy) {
  const UsageTable& usage_table = checkpointer_.usage_table();
  const uint64_t segment_bytes = context_.backend.segment_bytes();
  const BackendTraits traits = context_.backend.traits();
  const Time now = context_.environment.now();
  std::vector<Victim> victims;
  uint64_t gain = 0;
  for (const auto& [slot, segment] : usage_table.segments()) {
    const SegmentId id{slot, segment.serial};
    // A slot takes its full size. An object takes its length, plus a penalty against small ones.
    const uint64_t footprint = traits.appends
                                   ? segment_bytes
                                   : std::min(segment_bytes, segment.length + segment_bytes / 32);
    const bool is_in_grace =
        segment.unneeded_since != 0 && !segment.is_past_grace(now, traits.grace);
    const bool is_wasteful = segment.used_bytes() * 100 <= footprint * policy.max_live_percent ||
                             (policy.takes_any_dead_block && segment.used_bytes() < segment.length);
    if ((!is_wasteful && slot < policy.first_unwanted_slot) || segment.stuck ||
        segment.serial >= policy.below_serial || is_in_grace || checkpointer_.is_open(id) ||
        usage_table.held_by_snapshot(segment)) {
      continue;
    }
    victims.push_back({id, segment});
    gain += footprint - segment.used_bytes();
  }
  if (gain < policy.min_gain_bytes) return {};
  std::ranges::sort(victims, {}, [](const Victim& victim) {
    return std::pair(victim.segment.used_bytes(), victim.id.serial);
  });
  victims.resize(std::min(victims.size(), kMaxVictims));
  return victims;
}

Result<bool> Cleaner::has_space_for(uint64_t bytes) {
  const uint64_t needed = bytes + pending_write_bytes(context_);
  TRY(slots_.reserve(needed));
  return slots_.available_bytes() >= needed;
}

Result<bool> Cleaner::clean(const Policy& policy) {
  TRY(context_.check_healthy());
  CheckpointPlan plan;
  std::vector<uint32_t> emptied;
  uint64_t moving = 0;
  uint64_t touched_bytes = 0;
  const uint64_t floor = SpaceReserve(context_, slots_).floor_bytes();
  Status status;
  for (const Victim& victim : candidates(policy)) {
    const uint64_t bytes = victim.segment.used_bytes();
    if (!emptied.empty() && moving + bytes > context_.settings.dirty_bytes / 2) break;
    // The first victim may use the floor, since it frees more than it takes and nothing else would.
    if (!TRY(has_space_for(floor + touched_bytes + (emptied.empty() ? 0 : bytes))) && bytes > 0)
      break;
    const size_t touched_before = plan.touched.size();
    status = evacuate(victim, plan);
    if (!status.ok()) break;
    touched_bytes += (plan.touched.size() - touched_before) * context_.settings.node_bytes;
    moving += bytes;
    emptied.push_back(victim.id.slot);
  }
  // Any other failure is an outage, so give up this round.
  if (!status.ok() && status.code() != ENOSPC) {
    TRY(committer_.commit_now());  // Nothing else knows of the pages that were made dirty.
    return status.error();
  }
  if (emptied.empty() && status.ok()) return false;

  TRY(checkpointer_.checkpoint(std::move(plan)));
  moved_bytes_ += moving;
  UsageTable& usage_table = checkpointer_.usage_table();
  for (const uint32_t slot : emptied) {
    const auto left = usage_table.segments().find(slot);
    if (left != usage_table.segments().end() && left->second.used_bytes() > 0)
      usage_table.mark_stuck(slot);
  }
  return true;
}

Status Cleaner::evacuate(const Victim& victim, CheckpointPlan& plan) {
  if (victim.segment.used_bytes() == 0) return {};
  uint64_t moved = 0;
  const auto move = [&](const ScannedBlock& block) -> Status {
    if (block.kind == BlockKind::kNode) return touch_node(block, victim.id, plan);
    if (block.kind == BlockKind::kUsageNode && victim.segment.usage_table_bytes > 0) {
      plan.touched_in_usage_table.push_back(block.owner);
    }
    if (block.kind != BlockKind::kPage) return {};
    const bool is_due = TRY(move_page(block, victim.id)) && ++moved % kPagesPerSpaceCheck == 0;
    return is_due ? throttle_moves() : Status();
  };
  return scan_segment(context_.backend, {victim.id, victim.segment.length}, is_engine_block,
                      [&](const ScannedBlock& block) {
                        const Status status = move(block);
                        return status.is(Error::kDamage) ? Status() : status;
                      });
}

Status Cleaner::touch_node(const ScannedBlock& node, SegmentId segment, CheckpointPlan& plan) {
  const Pointer tree = context_.peek(&State::checkpoint).tree;
  const auto source = [&](const Pointer& pointer) { return context_.node(pointer); };
  if (TRY(leads_through(tree, node.owner, segment, node.offset, source))) {
    plan.touched.push_back(node.owner);
  }
  return {};
}

// A compressed segment can hold a hundred times its size.
Status Cleaner::throttle_moves() {
  if (context_.peek(&State::memtable_bytes) >= context_.settings.memtable_bytes)
    return Error(ENOSPC);
  if (context_.peek(&State::open_page_bytes) >= context_.settings.dirty_bytes / 2)
    TRY(committer_.commit_now());
  // Scattered pages can cost far more in leaves than their segment holds.
  return TRY(has_space_for(context_.backend.segment_bytes())) ? Status() : Error(ENOSPC);
}

Result<bool> Cleaner::move_page(const ScannedBlock& found, SegmentId segment) {
  const Key key = found.owner;
  std::string scratch;
  bool moved = false;
  TRY(kv::run(context_, kv::LockMode::kExclusive, [&](kv::WriteTransaction& tx) -> Status {
    const std::optional<Pointer> pointer = TRY(tx.page_pointer(key));
    if (!pointer || pointer->segment != segment || pointer->offset != found.offset) return {};
    const Result<Block> block = decode_block(*pointer, found.stored(), BlockKind::kPage, scratch);
    // The copy may have been damaged on its way here.
    const std::string_view page = block.ok() ? block->payload : TRY(tx.page(key)).value();
    if (page.size() > kMaxPageBytes) return damaged("page: it is too long");
    tx.write_page(key, {}, 0, page);
    if (pointer->length > page.size()) tx.keep_uncompressed(key);
    moved = true;
    return {};
  }));
  return moved;
}

}  // namespace bigdir
