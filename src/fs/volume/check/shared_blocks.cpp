#include <fmt/core.h>

#include "engine/sharing.h"
#include "fs/volume/check/checks.h"
#include "fs/volume/check/stored_pages.h"

namespace bigdir::check {

bool is_covered(const UsageTable& usage_table, const Pointer& block, Generation generation) {
  if (usage_table.is_inherited(block.segment)) return true;
  return std::ranges::all_of(Copies(block), [&](const Pointer& copy) {
    const auto found = usage_table.segments().find(copy.segment.slot);
    if (found == usage_table.segments().end()) return false;
    const Segment& segment = found->second;
    return segment.serial == copy.segment.serial && copy.end() <= segment.length &&
           segment.born != Generation{} && segment.born <= generation &&
           (segment.live_bytes > 0 || generation < segment.died) && segment.unneeded_since == 0;
  });
}

Result<Block> read_both_copies(Backend& backend, const Pointer& pointer, BlockKind kind,
                               std::string& buffer, Findings& findings) {
  const Block block = TRY(read_block(backend, pointer, kind, buffer));
  if (!pointer.has_twin()) return block;
  const Pointer suspect = block.is_from_twin ? pointer.first_copy() : pointer.second_copy();
  if (block.is_from_twin || read_stored(backend, suspect).is(Error::kDamage)) {
    findings.add_mendable(fmt::format(
        "one of two copies of a node is damaged, in segment {} (slot {}) at offset {}; nothing is "
        "lost, and 'bigdir check --repair' mends it",
        suspect.segment.serial, suspect.segment.slot, suspect.offset));
  }
  return block;
}

void check_usage_nodes(Backend& backend, const Pointer& root, Findings& findings) {
  std::string buffer;
  const auto read = [&](const Pointer& node) -> Result<NodeRef> {
    return Node::parse(
        TRY(read_both_copies(backend, node, BlockKind::kUsageNode, buffer, findings)).payload);
  };
  // Recovery has reported what cannot be read at all.
  (void)for_each_node(root, read, [](const Subtree& /*node*/) -> Result<bool> { return true; });
}

Status check_snapshot_blocks(View& present, const UsageTable& usage_table, Findings& findings,
                             ProgressMeter& meter) {
  Backend& backend = present.backend();
  const std::vector<Snapshot> snapshots = usage_table.list_snapshots();
  std::vector<PageRead> pages;
  const auto read_pending = [&] {
    Pointer culprit;
    return read_pages(backend, std::exchange(pages, {}), culprit);
  };
  std::string buffer;
  const auto verify = [&](const HeldBlock& block) -> Status {
    meter.count_work();
    for (const size_t holder : {block.holders.first, block.holders.last}) {
      if (!is_covered(usage_table, block.pointer, snapshots[holder].checkpoint.generation))
        return damaged("record of space");
    }
    if (block.kind == BlockKind::kNode) {
      TRY(read_both_copies(backend, block.pointer, block.kind, buffer, findings));
      return {};
    }
    pages.push_back({block.pointer});
    return pages.size() == kPagesPerBatch ? read_pending() : Status();
  };
  const auto read = [&](const Pointer& pointer) -> Result<NodeRef> {
    NodeRef node = TRY(read_node(backend, pointer, BlockKind::kNode));
    for (size_t i = 0; node->level() > 0 && i < node->size(); ++i) {
      if (const auto mark = LossMark::decode(node->value(i))) return mark->error();
    }
    return node;
  };
  TRY(for_each_held_block(
      usage_table.trees(present.checkpoint()), read,
      [&](Holders holders) { return holders.last < snapshots.size(); }, verify));
  return read_pending();
}

}  // namespace bigdir::check
