#include "engine/checkpointer.h"

#include <algorithm>

#include "base/blocking.h"
#include "engine/btree/merge.h"

namespace bigdir {

class Checkpointer::TreeWriter final : public MergeHost {
 public:
  TreeWriter(Core& core, Backend& backend, Ledger& ledger, Stream& stream, Checkpoint& next)
      : core_(core), backend_(backend), ledger_(ledger), stream_(stream), next_(next) {}

  Result<NodeRef> read(const Pointer& node) override {
    NodeRef cached = core_.cache.find(node);
    if (cached) {
      superseded_.push_back(node);
      return cached;
    }
    Result<NodeRef> stored = read_node(backend_, node, BlockKind::kNode);
    if (stored.is(Error::kDamage)) core_.report_unreadable(node, stored.error());
    return stored;
  }

  Result<Pointer> write(Key first, std::string_view payload) override {
    const Pointer node = TRY(stream_.append({BlockKind::kNode, first, payload}));
    TRY(ledger_.add(node, next_.generation));
    next_.tree_bytes += node.length;
    // What was just changed is likely to be wanted again.
    core_.cache.insert(node, TRY(Node::parse(payload)));
    return node;
  }

  Status drop_node(const Pointer& node) override {
    next_.tree_bytes -= std::min<uint64_t>(next_.tree_bytes, node.length);
    return ledger_.drop(node, next_.generation);
  }

  Status drop_page(const Pointer& page) override { return ledger_.drop(page, next_.generation); }
  Status add_page(const Pointer& page) override { return ledger_.add(page, next_.generation); }
  // That of the old tree, until the merge is over.
  std::optional<uint64_t> object_limit() const override { return next_.object_limit; }

  // Once the new tree is in use.
  void evict_superseded() {
    for (const Pointer& node : superseded_) core_.cache.erase(node);
  }

 private:
  Core& core_;
  Backend& backend_;
  Ledger& ledger_;
  Stream& stream_;
  Checkpoint& next_;
  std::vector<Pointer> superseded_;
};

Checkpointer::Checkpointer(Core& core, RetryingBackend& backend, SlotPool& slots,
                           Committer& committer, Ledger ledger, Codec codec)
    : core_(core),
      backend_(backend),
      slots_(slots),
      committer_(committer),
      ledger_(std::move(ledger)),
      nodes_(backend, slots, codec),
      jobs_(backend, core.environment) {
  const Lock lock(mutex);
  count_needed_bytes();
}

bool Checkpointer::has_changes() {
  const Lock lock(core_.mutex);
  return !core_.state.active->changes().empty() || core_.state.epoch_began ||
         committer_.log_blocks() > 0;
}

bool Checkpointer::is_open(SegmentId segment) const {
  return std::find(open_.begin(), open_.end(), segment) != open_.end();
}

Status Checkpointer::checkpoint(CheckpointPlan plan) {
  const BlockingScope blocking;
  const Status status = run(plan);
  return status.ok() ? status : core_.fail(status.error());
}

Status Checkpointer::run(CheckpointPlan& plan) {
  const Handover handover = TRY(committer_.hand_over(plan.seal_segments));
  for (const Extent& extent : handover.extents) TRY(ledger_.note(extent));
  Checkpoint next = [&] {
    const Lock lock(core_.mutex);
    return core_.state.checkpoint;
  }();
  next.generation = Generation{raw(next.generation) + 1};

  std::sort(plan.touched.begin(), plan.touched.end());
  std::sort(plan.touched_in_ledger.begin(), plan.touched_in_ledger.end());
  TreeWriter writer(core_, backend_, ledger_, nodes_, next);
  next.tree = TRY(merge_tree(next.tree, handover.memtable->changes(), plan.touched,
                             core_.settings.node_bytes, writer));
  next.object_limit = handover.counters[0];

  const Time now = core_.environment.now();
  if (plan.new_snapshot) ledger_.add_snapshot({*plan.new_snapshot, now, next, handover.counters});
  if (plan.old_snapshot) ledger_.remove_snapshot(*plan.old_snapshot);
  const auto note_open_segments = [&] {
    mutex.assume_held();
    open_.clear();
    for (const std::optional<SegmentId>& segment : {handover.open, nodes_.open_segment()}) {
      if (segment) open_.push_back(*segment);
    }
  };
  note_open_segments();
  const std::vector<SegmentId> retired = ledger_.retire(open_, now, backend_.traits().grace);
  next.ledger = TRY(ledger_.save(backend_, nodes_, next.ledger, plan.touched_in_ledger,
                                 core_.settings.node_bytes));
  TRY(plan.seal_segments ? nodes_.seal() : nodes_.flush());
  nodes_.take_extents();  // The ledger saw each node go by.
  note_open_segments();

  TRY(committer_.commit_checkpoint(next, handover.log_end));
  install(next);
  writer.evict_superseded();
  for (const SegmentId& segment : retired) slots_.give_back(segment);
  count_needed_bytes();
  ++checkpoints_;
  return {};
}

Status Checkpointer::recount() {
  Checkpoint checkpoint = [&] {
    const Lock lock(core_.mutex);
    return core_.state.checkpoint;
  }();
  TRY(ledger_.recount(core_.backend, checkpoint));
  const Lock lock(core_.mutex);
  core_.state.checkpoint.tree_bytes = checkpoint.tree_bytes;
  return {};
}

void Checkpointer::install(const Checkpoint& checkpoint) {
  std::unique_ptr<Memtable> merged;  // Freed after the lock is released.
  const Lock lock(core_.mutex);
  core_.state.checkpoint = checkpoint;
  core_.state.recent_leaves = {};
  merged = std::move(core_.state.frozen);
}

void Checkpointer::count_needed_bytes() {
  uint64_t bytes = 0;
  for (const auto& [slot, segment] : ledger_.segments()) {
    bytes += ledger_.held_by_snapshot(segment) ? segment.length : segment.used_bytes();
  }
  needed_bytes_ = bytes;
}

void Checkpointer::report(Stats& stats) const {
  stats["checkpoint.count"] = checkpoints_;
  stats["space.live_bytes"] = needed_bytes_;
}

}  // namespace bigdir
