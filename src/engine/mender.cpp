#include "engine/mender.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include "base/log.h"
#include "engine/sharing.h"
#include "engine/space_reserve.h"

namespace bigdir {

size_t Mender::nodes_per_round() const {
  return std::max<size_t>(context_.settings.dirty_bytes / 8 / context_.settings.node_bytes, 1);
}

Status Mender::rewrite(const std::vector<WeakNode>& nodes) {
  Relocation relocation;
  absl::flat_hash_set<std::pair<uint64_t, uint32_t>> places;
  for (const auto& [owner, pointer] : nodes) {
    relocation.owners.push_back(owner);
    places.emplace(pointer.segment.serial, pointer.offset);
  }
  std::ranges::sort(relocation.owners);
  relocation.selects = [&](const Pointer& block) {
    return places.contains({block.segment.serial, block.offset});
  };
  const uint64_t bytes = TRY(relocation_bytes(context_, checkpointer_.usage_table(), relocation));
  if (bytes == 0) return {};  // They have been replaced meanwhile.
  if (!TRY(has_space_for(bytes + SpaceReserve(context_, slots_).delete_bytes(), context_, slots_)))
    return Error(ENOSPC, "there is no space for a second copy of its metadata");
  TRY(checkpointer_.checkpoint({.relocation = std::move(relocation)}));
  mended_nodes_ += nodes.size();
  return {};
}

Result<bool> Mender::mend_some() {
  if (context_.settings.metadata_copies == 1) return false;
  const std::vector<WeakNode> weak = context_.weak_nodes.take();
  if (weak.empty()) return context_.peek(&State::is_unchanged_copy) ? false : add_twins();
  const uint64_t before = mended_nodes_;
  // If it fails, the next read of such a node reports it again.
  const Status rewritten = rewrite(weak);
  if (rewritten.code() != ENOSPC) TRY(rewritten);
  if (mended_nodes_ == before) return false;
  log_line(
      fmt::format("{}: damaged metadata was mended from its second copy; 'bigdir check "
                  "--repair' looks for more",
                  context_.backend.name()));
  return true;
}

Result<bool> Mender::add_twins() {
  const Checkpoint checkpoint = context_.peek(&State::checkpoint);
  if (!checkpoint.has_single_nodes || !twinned_below_) return false;
  std::vector<WeakNode> single;
  Key end = kEndKey;
  const Status walked = for_each_node(
      checkpoint.tree, [this](const Pointer& node) { return context_.node(node); },
      [&, from = *twinned_below_](const Subtree& subtree) -> Result<bool> {
        const Node& node = *subtree.node;
        if (!(from < subtree.range.end) || end != kEndKey) return false;
        if (!subtree.pointer.has_twin()) single.push_back({node.first_key(), subtree.pointer});
        // A leaf's pointer tells without its being read.
        for (size_t i = 0; node.level() == 1 && i < node.size(); ++i) {
          const Result<Pointer> leaf = parse_pointer(node.value(i));
          if (leaf.ok() && !leaf->has_twin()) single.push_back({node.key(i), *leaf});
        }
        if (node.level() == 1 && single.size() >= nodes_per_round()) end = subtree.range.end;
        return node.level() > 1;
      });
  if (!walked.is(Error::kDamage)) TRY(walked);

  // It must not take the space that users are about to need.
  const uint64_t wanted = 2 * checkpoint.tree_bytes + SpaceReserve(context_, slots_).grow_bytes();
  const bool has_room = slots_.bytes_below_cap() >= wanted;
  const Status rewritten = has_room ? rewrite(single) : Error(ENOSPC);
  if (rewritten.code() == ENOSPC) {
    twinned_below_.reset();
    return false;
  }
  TRY(rewritten);
  twinned_below_ = end;
  if (end != kEndKey) return true;
  checkpointer_.usage_table().store_anew();
  TRY(checkpointer_.checkpoint({.has_twinned_all = true}));
  return true;
}

Result<uint64_t> Mender::mend_all() {
  if (context_.settings.metadata_copies == 1) return 0;
  struct Start {
    std::vector<Pointer> trees;
    Checkpointer::Hold hold;
  };
  const auto start = std::make_shared<Start>();
  TRY(checkpointer_.jobs().run([this, start]() -> Status {
    const Lock lock(checkpointer_.mutex);
    // That replaces the log and the usage table, whatever has happened to them.
    checkpointer_.usage_table().store_anew();
    TRY(checkpointer_.checkpoint());
    *start = {checkpointer_.usage_table().trees(context_.peek(&State::checkpoint)),
              checkpointer_.hold()};
    return {};
  }));

  const uint64_t before = mended_nodes_;
  std::vector<WeakNode> weak;
  const auto mend_weak = [&] {
    return checkpointer_.jobs().run([this, nodes = std::exchange(weak, {})] {
      const Lock lock(checkpointer_.mutex);
      return rewrite(nodes);
    });
  };
  const auto examine = [&](const HeldBlock& block) -> Status {
    if (block.kind != BlockKind::kNode) return {};
    if (TRY(count_good_copies(context_.backend, block.pointer)) == 1)
      weak.push_back({block.owner, block.pointer});
    return weak.size() >= nodes_per_round() ? mend_weak() : Status();
  };
  const Status walked = for_each_held_block(
      start->trees,
      [this](const Pointer& node) { return read_node(context_.backend, node, BlockKind::kNode); },
      [](Holders /*holders*/) { return true; }, examine);
  if (!walked.is(Error::kDamage)) TRY(walked);
  TRY(mend_weak());
  return mended_nodes_ - before;
}

}  // namespace bigdir
