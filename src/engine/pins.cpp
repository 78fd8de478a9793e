// What a writer does for the clones of its volume, and to make a clone independent.

#include "base/blocking.h"
#include "engine/sharing.h"
#include "engine/writer.h"

namespace bigdir {

Status Writer::add_pins(std::vector<Pin> pins, const std::string& snapshot) {
  TRY(kv::run(context_, kv::LockMode::kExclusive,
              [&](kv::WriteTransaction& tx) { return admit(tx, 0, Intent::kGrow); }));
  return checkpointer_.jobs().run([this, pins = std::move(pins), snapshot]() mutable -> Status {
    const Lock lock(checkpointer_.mutex);
    TRY(context_.check_healthy());
    UsageTable& usage_table = checkpointer_.usage_table();
    std::erase_if(pins, [&](const Pin& pin) { return usage_table.pins().contains(pin.id); });
    if (pins.empty()) return {};
    CheckpointPlan plan;
    Generation base{raw(context_.peek(&State::checkpoint).generation) + 1};
    if (snapshot.empty()) {
      plan.new_snapshot = std::string(kBasePrefix) + std::to_string(raw(base));
    } else {
      base = TRY(snapshot_named(snapshot))->checkpoint.generation;
    }
    for (Pin& pin : pins) {
      pin.base = base;
      pin.created = context_.environment.now();
      usage_table.set_pin(pin);
    }
    return checkpointer_.checkpoint(std::move(plan));
  });
}

// It needs no admission, as the deletion of a snapshot needs none.
Status Writer::remove_pins(std::vector<uint64_t> ids) {
  return checkpointer_.jobs().run([this, ids = std::move(ids)]() -> Status {
    const Lock lock(checkpointer_.mutex);
    TRY(context_.check_healthy());
    UsageTable& usage_table = checkpointer_.usage_table();
    const size_t before = usage_table.pins().size();
    for (const uint64_t id : ids) usage_table.remove_pin(id);
    if (usage_table.pins().size() == before) return {};
    cleaner_.expect_dead_blocks();
    scheduler_.wake();
    return checkpointer_.checkpoint();
  });
}

Result<std::optional<PinnedState>> Writer::pinned_state(uint64_t pin) {
  const BlockingScope blocking;
  const Lock lock(checkpointer_.mutex);
  TRY(context_.check_healthy());  // Otherwise the table may not be as it is stored.
  const UsageTable& usage_table = checkpointer_.usage_table();
  const auto found = usage_table.pins().find(pin);
  if (found == usage_table.pins().end()) return std::nullopt;
  const auto base = usage_table.snapshots().find(found->second.base);
  if (base == usage_table.snapshots().end()) return damaged("usage table: a pin has no snapshot");
  const Checkpoint& checkpoint = base->second.checkpoint;
  const Superblock own = committer_.superblock();
  return PinnedState{found->second,
                     {.required_features = own.required_features | kFeatureClone,
                      .cap_bytes = own.cap_bytes,
                      .next_serial = own.next_serial,
                      .checkpoint = {checkpoint.generation, checkpoint.tree, checkpoint.tree_bytes},
                      .counters = base->second.counters,
                      .parent = {own.uuid, pin, own.next_serial}}};
}

Status Writer::copy_inherited() {
  constexpr size_t kBlocksPerRound = 65536;
  CHECK(!context_.settings.threads);
  backend_.set_deadline(Duration::zero());
  const Lock lock(checkpointer_.mutex);
  UsageTable& usage_table = checkpointer_.usage_table();
  while (!usage_table.pins().empty()) usage_table.remove_pin(usage_table.pins().begin()->first);
  TRY(checkpointer_.checkpoint());

  const std::vector<Pointer> trees = usage_table.trees(context_.peek(&State::checkpoint));
  const Checkpointer::Hold hold = checkpointer_.hold();
  const auto is_inherited = [&](const Pointer& block) {
    return usage_table.is_inherited(block.segment);
  };
  std::vector<Key> owners;
  const auto move_pending = [&] {
    checkpointer_.mutex.assume_held();
    return checkpointer_.checkpoint(
        {.relocation = Relocation{std::exchange(owners, {}), is_inherited}});
  };
  TRY(for_each_held_block(
      trees, [this](const Pointer& node) { return context_.node(node); },
      [](Holders /*holders*/) { return true; },
      [&](const HeldBlock& block) {
        if (is_inherited(block.pointer)) owners.push_back(block.owner);
        return owners.size() == kBlocksPerRound ? move_pending() : Status();
      }));
  return move_pending();
}

}  // namespace bigdir
