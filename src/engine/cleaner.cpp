#include "engine/cleaner.h"

#include <algorithm>

#include "engine/backend/read_hints.h"
#include "engine/space_reserve.h"
#include "engine/transaction.h"

namespace bigdir {
namespace {

constexpr uint64_t kPagesPerSpaceCheck = 32;

}  // namespace

std::vector<Victim> Cleaner::candidates(const Policy& policy) {
  const UsageTable& usage_table = checkpointer_.usage_table();
  const Time now = context_.environment.now();
  const Duration grace = checkpointer_.grace().length(usage_table, now);
  const uint64_t held_below = checkpointer_.held_below();
  std::vector<Victim> victims;
  for (const auto& [slot, segment] : usage_table.segments()) {
    const Victim victim{{slot, segment.serial}, segment, segment.used_bytes()};
    const bool is_in_grace = segment.unneeded_since != 0 && !segment.is_past_grace(now, grace);
    if (policy.wants(victim, context_.backend) && !is_in_grace && segment.serial >= held_below &&
        !checkpointer_.is_open(victim.id) && !usage_table.held_by_snapshot(segment)) {
      victims.push_back(victim);
    }
  }
  return policy.choose(std::move(victims), context_.backend);
}

Result<bool> Cleaner::clean(const Policy& policy) {
  TRY(context_.check_healthy());
  const bool cleaned = TRY(clean_unshared(policy));
  // Whoever waits for space gives up after a few rounds, so those must not all go to one kind.
  const bool is_awaited = policy.min_gain_bytes == 0 && policy.below_serial > slots_.next_serial();
  if (cleaned && !is_awaited) return true;
  return TRY(repacker_.repack(policy)) || cleaned;
}

Result<bool> Cleaner::clean_unshared(const Policy& policy) {
  CheckpointPlan plan;
  std::vector<uint32_t> emptied;
  uint64_t moving = 0;
  uint64_t touched_bytes = 0;
  absl::btree_set<Key> known;
  const uint64_t floor = SpaceReserve(context_, slots_).floor_bytes();
  Status status;
  for (const Victim& victim : candidates(policy)) {
    const uint64_t bytes = victim.segment.used_bytes();
    if (!emptied.empty() && moving + bytes > context_.settings.dirty_bytes / 2) break;
    // The first victim may use the floor, since it frees more than it takes and nothing else would.
    if (!TRY(has_space_for(floor + touched_bytes + (emptied.empty() ? 0 : bytes), context_,
                           slots_)) &&
        bytes > 0)
      break;
    const ptrdiff_t touched_before = std::ssize(plan.touched);
    status = evacuate(victim, plan);
    if (!status.ok()) break;
    // The twin of an earlier victim costs nothing more.
    const size_t known_before = known.size();
    known.insert(plan.touched.begin() + touched_before, plan.touched.end());
    touched_bytes += std::min((known.size() - known_before) * context_.settings.node_bytes, bytes) *
                     context_.settings.metadata_copies;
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
  for (Status reread; const uint32_t slot : emptied) {
    const auto left = usage_table.segments().find(slot);
    if (left == usage_table.segments().end() || left->second.used_bytes() == 0) continue;
    // A scan has no checksums, so a cache may have shown it other bytes. They must not last.
    const FreshReads fresh;
    const PlannedReads planned;
    std::string bytes(left->second.length, '\0');
    if (!reread.is(Error::kTimedOut))
      reread = context_.backend.read({slot, left->second.serial}, 0, bytes);
    usage_table.mark_stuck(slot);
  }
  return true;
}

Status Cleaner::evacuate(const Victim& victim, CheckpointPlan& plan) {
  if (victim.segment.used_bytes() == 0) return {};
  uint64_t moved = 0;
  const UsageTable& usage_table = checkpointer_.usage_table();
  const auto move = [&](ScannedBlock block) -> Status {
    if (block.kind == BlockKind::kNode) return touch_node(block, victim.id, plan);
    if (block.kind == BlockKind::kUsageNode && victim.segment.usage_table_bytes > 0) {
      plan.touched_in_usage_table.push_back(block.owner);
    }
    if (block.kind != BlockKind::kPage) return {};
    block.owner = usage_table.key_of_page(victim.id, block.owner);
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
  return TRY(has_space_for(context_.backend.segment_bytes(), context_, slots_)) ? Status()
                                                                                : Error(ENOSPC);
}

Result<bool> Cleaner::move_page(const ScannedBlock& found, SegmentId segment) {
  const Key key = found.owner;
  std::string scratch;
  bool moved = false;
  TRY(kv::run(context_, kv::LockMode::kExclusive, [&](kv::WriteTransaction& tx) -> Status {
    const std::optional<Pointer> pointer = TRY(tx.page_pointer(key));
    if (!pointer || pointer->segment != segment || pointer->offset != found.offset) return {};
    const Result<Block> block = decode_block(*pointer, found.stored(), BlockKind::kPage,
                                             context_.backend.cipher(), scratch);
    // The copy may have been damaged on its way here.
    const std::string_view page = block.ok() ? block->payload : TRY(tx.page(key)).value();
    if (page.size() > max_bytes(key)) return damaged("page: it is too long");
    tx.write_page(key, {}, 0, page);
    if (pointer->length > page.size()) tx.keep_uncompressed(key);
    moved = true;
    return {};
  }));
  return moved;
}

}  // namespace bigdir
