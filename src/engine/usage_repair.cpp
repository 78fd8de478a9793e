// Making the usage table anew from the trees that it describes.

#include <absl/container/flat_hash_set.h>

#include "base/interrupt.h"
#include "engine/btree/tree.h"
#include "engine/key_space.h"
#include "engine/usage_records.h"

namespace bigdir {
namespace {

// What any copy of the usage table lists, however old.
struct FoundSnapshots {
  std::map<Generation, Snapshot> snapshots;
  std::map<uint64_t, Pin> pins;
};

// When a segment is taken to have been born, if its record is lost.
constexpr Generation kFirstGeneration{1};

Result<bool> has_lost_snapshots(Backend& backend, const Pointer& usage_table) {
  const auto source = [&](const Pointer& node) {
    return read_node(backend, node, BlockKind::kUsageNode);
  };
  for (Key key = snapshot_key(kFirstGeneration); key < kEndKey;) {
    const Leaf leaf = TRY(find_leaf(usage_table, key, source));
    if (leaf.damage) return true;
    key = leaf.range.end;
  }
  return false;
}

void collect_snapshots(std::string_view stored, const Cipher* cipher, FoundSnapshots& found) {
  std::string scratch;
  const auto block = decode_block({.checksum = block_checksum(stored, cipher)}, stored,
                                  BlockKind::kUsageNode, cipher, scratch);
  const Result<NodeRef> node = block.ok() ? Node::parse(block->payload) : block.error();
  for (size_t i = 0; node.ok() && (*node)->level() == 0 && i < (*node)->size(); ++i) {
    const Key key = (*node)->key(i);
    Decoder in((*node)->value(i));
    if (key == pin_key(key.offset)) {
      const Pin pin = decode_pin(key.offset, in);
      if (in.done() && found.pins[pin.id].merged_state == 0) found.pins[pin.id] = pin;
    }
    const Generation generation{key.offset};
    if (key != snapshot_key(generation)) continue;
    const Snapshot snapshot = decode_snapshot(generation, in);
    if (!in.done()) continue;
    // Its tree may have been moved, so the record with the newest root counts.
    const auto age = [](const Snapshot& of) {
      return std::pair(of.checkpoint.tree.segment.serial, of.checkpoint.tree.offset);
    };
    Snapshot& known = found.snapshots.emplace(generation, snapshot).first->second;
    if (age(known) < age(snapshot)) known = snapshot;
  }
}

Result<FoundSnapshots> search_for_snapshots(Backend& backend, const UsageTable::Segments& known) {
  std::vector<WrittenSegment> written_segments;
  if (backend.traits().appends) {
    written_segments = TRY(list_slots(backend));
  } else {
    for (const auto& [slot, segment] : known)
      written_segments.push_back({{slot, segment.serial}, segment.length});
  }
  FoundSnapshots found;
  for (const WrittenSegment& written : written_segments) {
    TRY(check_interrupt());
    TRY(scan_segment(backend, written, is_engine_block, [&](const ScannedBlock& block) {
      if (block.kind == BlockKind::kUsageNode)
        collect_snapshots(block.stored(), backend.cipher(), found);
      return Status();
    }));
  }
  return found;
}

}  // namespace

Status for_each_block_in_tree(Backend& backend, const Pointer& tree, BlockVisitor visit) {
  return for_each_node(
      tree, [&](const Pointer& node) { return read_node(backend, node, BlockKind::kNode); },
      [&](const Subtree& subtree) -> Result<bool> {
        TRY(check_interrupt());
        if (!TRY(visit(BlockKind::kNode, subtree.pointer))) return false;
        const Node& node = *subtree.node;
        for (size_t i = 0; node.level() == 0 && i < node.size(); ++i) {
          if (!is_page(node.key(i))) continue;
          const Pointer page = TRY(parse_pointer(node.value(i)));
          TRY(check_pointer(backend, page));
          TRY(visit(BlockKind::kPage, page));
        }
        return true;
      });
}

Status UsageTable::recount(Backend& backend, Checkpoint& checkpoint) {
  UsageTable counted(first_serial_);
  uint64_t tree_bytes = 0;
  TRY(for_each_block_in_tree(backend, checkpoint.tree,
                             [&](BlockKind kind, const Pointer& block) -> Result<bool> {
                               if (kind == BlockKind::kNode) tree_bytes += block.length;
                               TRY(counted.add(block, kFirstGeneration));
                               return true;
                             }));
  LiveBytes live;
  for (const auto& [slot, found] : counted.segments_) {
    live[slot] = found.live_bytes;
    Segment& segment = *TRY(note({{slot, found.serial}, found.length}));
    if (segment.born == Generation{}) segment.born = kFirstGeneration;
  }
  set_live_bytes(live, Generation{raw(checkpoint.generation) + 1});
  checkpoint.tree_bytes = tree_bytes;
  return {};
}

Status UsageTable::rebuild(Backend& backend, Checkpoint& checkpoint) {
  is_stored_whole_ = false;
  TRY(recount(backend, checkpoint));
  SeenNodes seen;
  for (auto at = snapshots_.rbegin(); at != snapshots_.rend(); ++at) {
    TRY(keep_for_snapshot(backend, at->second.checkpoint, seen));
  }
  if (TRY(has_lost_snapshots(backend, checkpoint.usage_table)))
    TRY(recover_snapshots(backend, checkpoint));
  return check_sizes(backend.segment_bytes());
}

Status UsageTable::recover_snapshots(Backend& backend, const Checkpoint& checkpoint) {
  const FoundSnapshots found = TRY(search_for_snapshots(backend, segments_));
  SeenNodes seen;
  for (auto at = found.snapshots.rbegin(); at != found.snapshots.rend(); ++at) {
    const Snapshot& snapshot = at->second;
    if (checkpoint.generation < at->first || snapshots_.contains(at->first) ||
        find_snapshot(snapshot.name) != nullptr) {
      continue;
    }
    // One that was deleted has most likely lost blocks since.
    const Segments before = segments_;
    const Status held = keep_for_snapshot(backend, snapshot.checkpoint, seen);
    if (held.ok()) {
      add_snapshot(snapshot);
    } else if (held.is(Error::kDamage)) {
      segments_ = before;
      seen.clear();
    } else {
      return held;
    }
  }
  // One that was released may come back, which costs only space.
  for (const auto& [id, pin] : found.pins) {
    if (snapshots_.contains(pin.base) && !pins_.contains(id)) set_pin(pin);
  }
  return {};
}

Status UsageTable::keep_for_snapshot(Backend& backend, const Checkpoint& kept, SeenNodes& seen) {
  return for_each_block_in_tree(
      backend, kept.tree, [&](BlockKind kind, const Pointer& block) -> Result<bool> {
        for (const Pointer& copy : Copies(block))
          TRY(keep({copy.segment, copy.end()}, kFirstGeneration, kept.generation));
        return kind == BlockKind::kNode && seen.emplace(block.segment.serial, block.offset).second;
      });
}

}  // namespace bigdir
