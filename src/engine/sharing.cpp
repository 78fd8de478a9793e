#include "engine/sharing.h"

#include <absl/container/btree_map.h>

#include <tuple>

#include "base/interrupt.h"
#include "engine/key_space.h"

namespace bigdir {
namespace {

// A block has the same key and level in every tree, and comes after all that leads to it. So by the
// time that it is first in the queue, all of its holders are known.
class JointWalk {
 public:
  JointWalk(NodeSource source, absl::FunctionRef<bool(Holders)> wanted,
            absl::FunctionRef<Status(const HeldBlock&)> visit)
      : source_(source), wanted_(wanted), visit_(visit) {}

  Status run(std::span<const Pointer> trees) {
    for (size_t i = 0; i < trees.size(); ++i) {
      if (!trees[i].null()) TRY(noting_damage(add_root(trees[i], i)));
    }
    while (!queue_.empty()) {
      const auto [place, block] = *queue_.begin();
      queue_.erase(queue_.begin());
      if (wanted_(block.holders)) {
        const BlockKind kind = place.level == kPageLevel ? BlockKind::kPage : BlockKind::kNode;
        TRY(visit_({kind, place.key, block.pointer, block.holders}));
      }
      if (must_open(place, block)) TRY(noting_damage(open(place, block)));
    }
    return first_damage_;
  }

 private:
  static constexpr int kPageLevel = -1;

  struct Place {
    Key key;
    int level = 0;
    uint64_t serial = 0;
    uint32_t offset = 0;
    uint64_t checksum = 0;  // The trees of two volumes may have different blocks in one place.

    bool operator<(const Place& other) const {
      if (key != other.key) return key < other.key;
      return std::tie(other.level, serial, offset, checksum) <
             std::tie(level, other.serial, other.offset, other.checksum);
    }
  };
  struct Queued {
    Pointer pointer;
    Holders holders;
    Key end;  // Above all of its keys.
  };

  Status noting_damage(Status status) {
    if (!status.is(Error::kDamage)) return status;
    if (first_damage_.ok()) first_damage_ = std::move(status);
    return {};
  }

  Status add_root(const Pointer& root, size_t tree) {
    const NodeRef node = TRY(source_(root));
    add(node->first_key(), node->level(), {root, {tree, tree}, kEndKey});
    return {};
  }

  void add(Key key, int level, const Queued& block) {
    const Pointer& pointer = block.pointer;
    const Place place{key, level, pointer.segment.serial, pointer.offset, pointer.checksum};
    Queued& known = queue_.try_emplace(place, block).first->second;
    known.holders = {std::min(known.holders.first, block.holders.first),
                     std::max(known.holders.last, block.holders.last)};
    known.end = std::min(known.end, block.end);
  }

  bool must_open(const Place& place, const Queued& block) const {
    if (place.level == kPageLevel || (place.level == 0 && block.end < kPageKeys.begin))
      return false;
    // Another block in its range may lead to some of what it leads to.
    return wanted_(block.holders) || (!queue_.empty() && queue_.begin()->first.key < block.end);
  }

  Status open(const Place& place, const Queued& block) {
    TRY(check_interrupt());
    const NodeRef node = TRY(source_(block.pointer));
    if (node->level() != place.level || node->first_key() != place.key ||
        !(node->last_key() < block.end)) {
      return damaged("tree: a node does not fit its parent");
    }
    for (size_t i = 0; i < node->size(); ++i) {
      if (place.level == 0 ? !is_page(node->key(i)) : LossMark::decode(node->value(i)).has_value())
        continue;
      const Key end = i + 1 < node->size() ? node->key(i + 1) : block.end;
      add(node->key(i), place.level - 1, {TRY(parse_pointer(node->value(i))), block.holders, end});
    }
    return {};
  }

  const NodeSource source_;
  const absl::FunctionRef<bool(Holders)> wanted_;
  const absl::FunctionRef<Status(const HeldBlock&)> visit_;
  absl::btree_map<Place, Queued> queue_;
  Status first_damage_;
};

}  // namespace

Status for_each_held_block(std::span<const Pointer> trees, NodeSource source,
                           absl::FunctionRef<bool(Holders)> wanted,
                           absl::FunctionRef<Status(const HeldBlock&)> visit) {
  return JointWalk(source, wanted, visit).run(trees);
}

Result<std::vector<uint64_t>> count_exclusive_bytes(Backend& backend,
                                                    std::span<const Pointer> trees) {
  std::vector<uint64_t> bytes(trees.size());
  TRY(for_each_held_block(
      trees, [&](const Pointer& node) { return read_node(backend, node, BlockKind::kNode); },
      [](Holders holders) { return holders.is_one(); },
      [&](const HeldBlock& block) {
        bytes[block.holders.first] += block.pointer.stored_bytes();
        return Status();
      }));
  return bytes;
}

}  // namespace bigdir
