#include "engine/cleaner.h"

#include <algorithm>

#include "engine/access.h"
#include "engine/room.h"

namespace bigdir {
namespace {

constexpr size_t kMaxVictims = 256;
constexpr uint64_t kPagesPerRoomCheck = 32;

}  // namespace

std::vector<Cleaner::Victim> Cleaner::candidates(const Policy& policy) {
  const Ledger& ledger = checkpointer_.ledger();
  const uint64_t segment_bytes = core_.backend.segment_bytes();
  const BackendTraits traits = core_.backend.traits();
  const Time now = core_.environment.now();
  std::vector<Victim> victims;
  uint64_t gain = 0;
  for (const auto& [slot, segment] : ledger.segments()) {
    const SegmentId id{slot, segment.serial};
    // A slot is taken whole. An object is only as long as it is, but many small ones are a cost
    // too.
    const uint64_t footprint = traits.appends
                                   ? segment_bytes
                                   : std::min(segment_bytes, segment.length + segment_bytes / 32);
    const bool is_in_grace =
        segment.unneeded_since != 0 && !segment.is_past_grace(now, traits.grace);
    const bool is_wasteful = segment.used_bytes() * 100 <= footprint * policy.max_live_percent ||
                             (policy.takes_any_dead_block && segment.used_bytes() < segment.length);
    if ((!is_wasteful && slot < policy.first_unwanted_slot) || segment.stuck ||
        segment.serial >= policy.below_serial || is_in_grace || checkpointer_.is_open(id) ||
        ledger.held_by_snapshot(segment)) {
      continue;
    }
    victims.push_back({id, segment});
    gain += footprint - segment.used_bytes();
  }
  if (gain < policy.min_gain_bytes) return {};
  std::sort(victims.begin(), victims.end(), [](const Victim& a, const Victim& b) {
    return std::pair(a.segment.used_bytes(), a.id.serial) <
           std::pair(b.segment.used_bytes(), b.id.serial);
  });
  victims.resize(std::min(victims.size(), kMaxVictims));
  return victims;
}

Result<bool> Cleaner::has_room_for(uint64_t bytes) {
  uint64_t needed = bytes;
  {
    const Lock lock(core_.mutex);
    needed += owed_bytes(core_.state, core_.settings);
  }
  TRY(slots_.reserve(needed));
  return slots_.room_bytes() >= needed;
}

Result<bool> Cleaner::clean(const Policy& policy) {
  TRY(core_.check_healthy());
  CheckpointPlan plan;
  std::vector<uint32_t> emptied;
  uint64_t moving = 0;
  uint64_t touched_bytes = 0;
  const uint64_t floor = Room(core_, slots_).floor_bytes();
  Status status;
  for (const Victim& victim : candidates(policy)) {
    const uint64_t bytes = victim.segment.used_bytes();
    if (!emptied.empty() && moving + bytes > core_.settings.dirty_bytes / 2) break;
    // The first may dip into the floor: it gives back more than it takes, and nothing else would.
    if (!TRY(has_room_for(floor + touched_bytes + (emptied.empty() ? 0 : bytes))) && bytes > 0)
      break;
    const size_t touched_before = plan.touched.size();
    status = evacuate(victim, plan);
    if (!status.ok()) break;
    touched_bytes += (plan.touched.size() - touched_before) * core_.settings.node_bytes;
    moving += bytes;
    emptied.push_back(victim.id.slot);
  }
  // After any other failure the storage is not answering, and the round is for another time.
  if (!status.ok() && status.code() != ENOSPC) {
    TRY(committer_.commit_now());  // Nothing else knows of the pages that were made dirty.
    return status.error();
  }
  if (emptied.empty() && status.ok()) return false;

  TRY(checkpointer_.checkpoint(std::move(plan)));
  moved_bytes_ += moving;
  Ledger& ledger = checkpointer_.ledger();
  for (const uint32_t slot : emptied) {
    const auto left = ledger.segments().find(slot);
    if (left != ledger.segments().end() && left->second.used_bytes() > 0) ledger.mark_stuck(slot);
  }
  return true;
}

Status Cleaner::evacuate(const Victim& victim, CheckpointPlan& plan) {
  if (victim.segment.used_bytes() == 0) return {};
  const std::string contents = TRY(read_segment(core_.backend, {victim.id, victim.segment.length}));
  uint64_t moved = 0;
  const auto move = [&](const Candidate& block) -> Status {
    if (block.kind == BlockKind::kNode) return touch_node(block, victim.id, plan);
    if (block.kind == BlockKind::kLedgerNode && victim.segment.ledger_bytes > 0) {
      plan.touched_in_ledger.push_back(block.owner);
    }
    if (block.kind != BlockKind::kPage) return {};
    const bool is_due = TRY(move_page(block.owner, victim.id, block.offset, contents)) &&
                        ++moved % kPagesPerRoomCheck == 0;
    return is_due ? make_room_for_pages() : Status();
  };
  return for_each_block(contents, [&](const Candidate& block) {
    const Status status = move(block);
    return status.is(Error::kDamage) ? Status() : status;
  });
}

Status Cleaner::touch_node(const Candidate& node, SegmentId segment, CheckpointPlan& plan) {
  const Pointer tree = [&] {
    const Lock lock(core_.mutex);
    return core_.state.checkpoint.tree;
  }();
  const auto source = [&](const Pointer& pointer) { return core_.node(pointer); };
  if (TRY(leads_through(tree, node.owner, segment, node.offset, source))) {
    plan.touched.push_back(node.owner);
  }
  return {};
}

// A compressed segment can hold a hundred times its size.
Status Cleaner::make_room_for_pages() {
  uint64_t page_bytes = 0;
  uint64_t memtable_bytes = 0;
  {
    const Lock lock(core_.mutex);
    page_bytes = core_.state.pages->memory_bytes();
    memtable_bytes = core_.state.active->memory_bytes();
  }
  if (memtable_bytes >= core_.settings.memtable_bytes) return Error(ENOSPC);
  if (page_bytes >= core_.settings.dirty_bytes / 2) TRY(committer_.commit_now());
  // Scattered pages can cost far more in leaves than their segment holds.
  return TRY(has_room_for(core_.backend.segment_bytes())) ? Status() : Error(ENOSPC);
}

Result<bool> Cleaner::move_page(Key key, SegmentId segment, uint64_t offset,
                                std::string_view contents) {
  std::string scratch;
  bool moved = false;
  TRY(Access::run(core_, [&](Access& access) -> Status {
    const std::optional<Pointer> pointer = TRY(access.page_pointer(key));
    if (!pointer || pointer->segment != segment || pointer->offset != offset) return {};
    const Result<Block> block =
        decode_block(*pointer, contents.substr(offset, pointer->length), BlockKind::kPage, scratch);
    // The copy may have been damaged on its way here.
    const std::string_view page = block.ok() ? block->payload : TRY(access.page(key)).value();
    if (page.size() > kMaxPageBytes) return damaged("page: it is too long");
    access.write_page(key, {}, 0, page);
    if (pointer->length > page.size()) access.keep_uncompressed(key);
    moved = true;
    return {};
  }));
  return moved;
}

}  // namespace bigdir
