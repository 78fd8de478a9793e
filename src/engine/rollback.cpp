// Making a snapshot's tree the present one.

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include "engine/sharing.h"
#include "engine/writer.h"

namespace bigdir {
namespace {

// From what differs between the two trees, which is quick.
Result<UsageTable::LiveBytes> live_bytes_by_difference(EngineContext& context,
                                                       const UsageTable& usage_table,
                                                       const Pointer& from, const Pointer& to) {
  UsageTable::LiveBytes live;
  for (const auto& [slot, segment] : usage_table.segments()) live[slot] = segment.live_bytes;
  const std::array trees{from, to};
  TRY(for_each_held_block(
      trees, [&](const Pointer& node) { return context.node(node); },
      [](Holders holders) { return holders.is_one(); },
      [&](const HeldBlock& block) {
        if (usage_table.is_inherited(block.pointer.segment)) return Status();
        const int64_t length = block.pointer.length;
        for (const Pointer& copy : Copies(block.pointer))
          live[copy.segment.slot] += block.holders.first == 0 ? -length : length;
        return Status();
      }));
  TRY(usage_table.check_live_bytes(live));
  return live;
}

// For a present tree that has damage, or that has lost track of blocks.
Result<UsageTable::LiveBytes> live_bytes_by_walk(Backend& backend, const UsageTable& usage_table,
                                                 const Pointer& tree) {
  UsageTable::LiveBytes live;
  TRY(for_each_block_in_tree(backend, tree,
                             [&](BlockKind /*kind*/, const Pointer& block) -> Result<bool> {
                               if (usage_table.is_inherited(block.segment)) return false;
                               for (const Pointer& copy : Copies(block))
                                 live[copy.segment.slot] += copy.length;
                               return true;
                             }));
  TRY(usage_table.check_live_bytes(live));
  return live;
}

}  // namespace

Status Writer::roll_back(const std::string& name) {
  CHECK(!context_.settings.threads);
  const Lock lock(checkpointer_.mutex);
  UsageTable& usage_table = checkpointer_.usage_table();
  Rollback rollback{*TRY(snapshot_named(name))};
  if (checkpointer_.has_changes()) TRY(checkpointer_.checkpoint());

  const Pointer& tree = rollback.state.checkpoint.tree;
  Result<UsageTable::LiveBytes> live =
      live_bytes_by_difference(context_, usage_table, context_.peek(&State::checkpoint).tree, tree);
  if (live.is(Error::kDamage)) live = live_bytes_by_walk(context_.backend, usage_table, tree);
  if (!live.ok()) return live.error().within(fmt::format("snapshot '{}'", name));
  rollback.live_bytes = live.take();
  rollback.state.counters[0] = context_.peek(&State::counters)[0];
  rollback.state.timeline = Timeline{context_.environment.random() | 1};
  cleaner_.expect_dead_blocks();
  // Their merges may be undone now.
  for (auto [id, pin] : std::map(usage_table.pins())) {
    if (std::exchange(pin.merged_state, 0) != 0) usage_table.set_pin(pin);
  }
  return checkpointer_.checkpoint({.rollback = std::move(rollback)});
}

}  // namespace bigdir
