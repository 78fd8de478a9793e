#include "engine/relocation.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "base/interrupt.h"

namespace bigdir {
namespace {

// Rewrites one tree after another, and each block only once.
class TreeRewrite {
 public:
  explicit TreeRewrite(const Relocation& relocation) : relocation_(relocation) {}
  virtual ~TreeRewrite() = default;

  // Returns whether the tree has changed.
  Result<bool> apply(Checkpoint& checkpoint) {
    if (checkpoint.tree.null()) return false;
    const Moved root = TRY(move_node(checkpoint.tree, [&]() -> Result<Subtree> {
      return Subtree{checkpoint.tree, TRY(read(checkpoint.tree)), {}};
    }));
    checkpoint.tree_bytes += root.growth;
    return std::exchange(checkpoint.tree, root.pointer) != root.pointer;
  }

  // If so, a tree may still lead to a block that has moved in the others.
  bool has_met_damaged_node() const { return has_met_damaged_node_; }

 private:
  struct Moved {
    Pointer pointer;
    int64_t growth = 0;  // Of the nodes from here down.
  };
  using Id = std::pair<uint64_t, uint32_t>;

  virtual Result<NodeRef> read(const Pointer& node) = 0;
  virtual Result<Pointer> copy_page(Key key, const Pointer& page) = 0;
  virtual Result<Pointer> replace_node(const Pointer& old, Key first, std::string_view payload) = 0;

  static Id id_of(const Pointer& block) { return {block.segment.serial, block.offset}; }

  bool has_owner_in(KeyRange range) const {
    const auto first =
        std::lower_bound(relocation_.owners.begin(), relocation_.owners.end(), range.begin);
    return first != relocation_.owners.end() && *first < range.end;
  }
  bool selects(Key owner, const Pointer& block) const {
    return relocation_.selects(block) && has_owner_in({owner, owner.successor()});
  }

  Result<Moved> move_node(const Pointer& pointer, absl::FunctionRef<Result<Subtree>()> load) {
    if (const auto known = moved_.find(id_of(pointer)); known != moved_.end()) return known->second;
    const Result<Subtree> subtree = load();
    has_met_damaged_node_ |= subtree.is(Error::kDamage);
    const Moved moved = subtree.is(Error::kDamage) ? Moved{pointer} : TRY(rewrite(TRY(subtree)));
    return moved_[id_of(pointer)] = moved;
  }

  Result<Moved> move_page(Key key, const Pointer& page) {
    if (const auto known = moved_.find(id_of(page)); known != moved_.end()) return known->second;
    const Result<Pointer> copy = copy_page(key, page);
    const Moved moved{copy.is(Error::kDamage) ? page : TRY(copy)};
    return moved_[id_of(page)] = moved;
  }

  Result<Moved> move_below(const Subtree& parent, size_t index, const Pointer& below) {
    if (const Key key = parent.node->key(index); parent.node->level() == 0)
      return selects(key, below) ? move_page(key, below) : Moved{below};
    if (!has_owner_in(parent.child_range(index))) return Moved{below};
    return move_node(below, [&] {
      return parent.child(index, [this](const Pointer& child) { return read(child); });
    });
  }

  Result<Moved> rewrite(const Subtree& subtree) {
    const Node& node = *subtree.node;
    bool moves = selects(node.first_key(), subtree.pointer);
    int64_t growth = 0;
    NodeBuilder builder;
    for (size_t i = 0; i < node.size(); ++i) {
      Decoder in(node.level() > 0 || is_page(node.key(i)) ? node.value(i) : "");
      const Pointer below = decode_pointer(in);
      if (!in.done() || below.null()) {
        builder.add(node.key(i), node.value(i));
        continue;
      }
      const Moved moved = TRY(move_below(subtree, i, below));
      builder.add(node.key(i), encoded(moved.pointer).view());
      moves |= moved.pointer != below;
      growth += moved.growth;
    }
    if (!moves) return Moved{subtree.pointer};
    const std::string payload = builder.take(node.level(), builder.bytes());
    if (payload.size() > kMaxPayloadBytes) return damaged("tree: a node is too large");
    const Pointer written = TRY(replace_node(subtree.pointer, node.first_key(), payload));
    return Moved{written, growth + written.length - subtree.pointer.length};
  }

  const Relocation& relocation_;
  absl::flat_hash_map<Id, Moved> moved_;
  bool has_met_damaged_node_ = false;
};

class DryRun final : public TreeRewrite {
 public:
  DryRun(EngineContext& context, const Relocation& relocation)
      : TreeRewrite(relocation), context_(context) {}

  uint64_t bytes() const { return bytes_; }

 private:
  Result<NodeRef> read(const Pointer& node) override {
    TRY(check_interrupt());
    return context_.node(node);
  }
  Result<Pointer> copy_page(Key /*key*/, const Pointer& page) override {
    return pretend(page, page.length);
  }
  Result<Pointer> replace_node(const Pointer& old, Key /*first*/,
                               std::string_view /*payload*/) override {
    return pretend(old, old.length * context_.settings.metadata_copies);
  }

  Pointer pretend(Pointer block, uint64_t bytes) {
    bytes_ += bytes;
    ++block.checksum;
    return block;
  }

  EngineContext& context_;
  uint64_t bytes_ = 0;
};

class BlockMover final : public TreeRewrite {
 public:
  BlockMover(Backend& backend, Mirror streams, const Relocation& relocation,
             UsageTable& usage_table)
      : TreeRewrite(relocation), backend_(backend), streams_(streams), usage_table_(usage_table) {}

  // The present tree goes first, so that all that is moved for it is counted as live.
  Status run(Checkpoint& next) {
    present_ = next.generation;
    TRY(apply(next));
    present_.reset();

    std::vector<Generation> changed;
    for (Snapshot& snapshot : usage_table_.list_snapshots()) {
      if (usage_table_.is_pinned(snapshot.checkpoint.generation)) continue;
      if (!TRY(apply(snapshot.checkpoint))) continue;
      usage_table_.add_snapshot(snapshot);
      changed.push_back(snapshot.checkpoint.generation);
    }
    for (const auto& [serial, written] : written_) {
      if (!changed.empty()) TRY(usage_table_.keep(written, changed.front(), changed.back()));
    }
    if (has_met_damaged_node()) usage_table_.forget_census();
    return {};
  }

 private:
  Result<NodeRef> read(const Pointer& node) override {
    return read_node(backend_, node, BlockKind::kNode);
  }
  Result<Pointer> copy_page(Key key, const Pointer& page) override {
    // Only these may name another owner.
    if (usage_table_.is_adopted(page.segment) || usage_table_.is_inherited(page.segment))
      return count(page, TRY(copy_page_as(key, backend_, page, streams_.first)));
    return count(page, TRY(streams_.first.append_stored(TRY(read_stored(backend_, page)))));
  }
  Result<Pointer> replace_node(const Pointer& old, Key first, std::string_view payload) override {
    return count(old, TRY(streams_.append(node_block(first, payload))));
  }

  Result<Pointer> count(const Pointer& old, const Pointer& block) {
    for (const Pointer& copy : Copies(block))
      written_[copy.segment.serial] = {copy.segment, copy.end()};
    usage_table_.count_as_moved(old);
    if (!present_) return block;
    TRY(usage_table_.add(block, *present_));
    TRY(usage_table_.drop(old, *present_));
    return block;
  }

  Backend& backend_;
  const Mirror streams_;
  UsageTable& usage_table_;
  std::optional<Generation> present_;
  absl::btree_map<uint64_t, WrittenSegment> written_;  // By serial.
};

}  // namespace

Result<Pointer> copy_page_as(Key owner, Backend& from, const Pointer& page, Stream& to) {
  std::string buffer;
  Block block = TRY(read_block(from, page, BlockKind::kPage, buffer));
  block.owner = owner;
  block.may_compress = page.length <= block.payload.size();
  return to.append(block);
}

Result<uint64_t> relocation_bytes(EngineContext& context, const UsageTable& usage_table,
                                  const Relocation& relocation) {
  DryRun dry_run(context, relocation);
  Checkpoint present = context.peek(&State::checkpoint);
  TRY(dry_run.apply(present));
  for (Snapshot& snapshot : usage_table.list_snapshots()) {
    if (!usage_table.is_pinned(snapshot.checkpoint.generation))
      TRY(dry_run.apply(snapshot.checkpoint));
  }
  return dry_run.bytes();
}

Status relocate(Backend& backend, Mirror streams, const Relocation& relocation,
                UsageTable& usage_table, Checkpoint& next) {
  return BlockMover(backend, streams, relocation, usage_table).run(next);
}

}  // namespace bigdir
