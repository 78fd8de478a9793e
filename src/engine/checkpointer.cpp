#include "engine/checkpointer.h"

#include <algorithm>

#include "base/blocking.h"
#include "engine/btree/merge.h"

namespace bigdir {

class Checkpointer::TreeWriter final : public MergeHost {
 public:
  TreeWriter(EngineContext& context, Backend& backend, UsageTable& usage_table, Mirror streams,
             Checkpoint& next)
      : context_(context),
        backend_(backend),
        usage_table_(usage_table),
        streams_(streams),
        next_(next) {}

  Result<NodeRef> read(const Pointer& node) override {
    NodeRef cached = context_.cache.find(node);
    if (cached) {
      superseded_.push_back(node);
      return cached;
    }
    Result<NodeRef> stored = read_node(backend_, node, BlockKind::kNode);
    if (stored.is(Error::kDamage)) context_.report_unreadable(node, stored.error());
    return stored;
  }

  Result<Pointer> write(Key first, std::string_view payload) override {
    const Pointer node = TRY(streams_.append(node_block(first, payload)));
    TRY(usage_table_.add(node, next_.generation));
    next_.tree_bytes += node.length;
    // What was just changed is likely to be wanted again.
    context_.cache.insert(node, TRY(Node::parse(payload)));
    return node;
  }

  Status drop_node(const Pointer& node) override {
    next_.tree_bytes -= std::min<uint64_t>(next_.tree_bytes, node.length);
    return usage_table_.drop(node, next_.generation);
  }

  KeyRange pointer_keys() const override { return kPageKeys; }
  Status drop_pointer(const Pointer& page) override {
    return usage_table_.drop(page, next_.generation);
  }
  Status add_pointer(const Pointer& page) override {
    return usage_table_.add(page, next_.generation);
  }
  // The limit is still that of the old tree.
  std::optional<KeyRange> old_keys(Key from) const override {
    return possible_keys(from, next_.object_limit);
  }

  // Once the new tree is in use.
  void evict_superseded() {
    for (const Pointer& node : superseded_) context_.cache.erase(node);
  }

 private:
  EngineContext& context_;
  Backend& backend_;
  UsageTable& usage_table_;
  const Mirror streams_;
  Checkpoint& next_;
  std::vector<Pointer> superseded_;
};

Checkpointer::Checkpointer(EngineContext& context, RetryingBackend& backend, SlotPool& slots,
                           Committer& committer, UsageTable usage_table)
    : context_(context),
      backend_(backend),
      slots_(slots),
      committer_(committer),
      usage_table_(std::move(usage_table)),
      nodes_(backend, slots, context.settings.node_codec),
      twin_nodes_(backend, slots, Codec::kNone),
      jobs_(backend, context.environment) {
  const Lock lock(mutex);
  count_needed_bytes();
}

bool Checkpointer::has_changes() {
  const Lock lock(context_.mutex);
  return !context_.state.active->changes().empty() || context_.state.epoch_began ||
         committer_.log_blocks() > 0;
}

bool Checkpointer::is_open(SegmentId segment) const {
  return std::ranges::count(open_, segment) > 0;
}

Checkpointer::Hold Checkpointer::hold_below(uint64_t limit) {
  std::erase_if(holds_, [](const auto& held) { return held.expired(); });
  auto serial = std::make_shared<const uint64_t>(limit);
  holds_.push_back(serial);
  return serial;
}

uint64_t Checkpointer::held_below() const {
  uint64_t limit = 0;
  for (const auto& held : holds_) {
    if (const auto serial = held.lock()) limit = std::max(limit, *serial);
  }
  return limit;
}

Mirror Checkpointer::node_streams() {
  return {nodes_, context_.settings.metadata_copies > 1 ? &twin_nodes_ : nullptr};
}

Status Checkpointer::replace_trees(const CheckpointPlan& plan, Checkpoint& next) {
  if (plan.has_twinned_all) next.has_single_nodes = false;
  if (context_.settings.metadata_copies == 1) next.has_single_nodes = true;
  if (plan.rollback) {
    next.tree = plan.rollback->state.checkpoint.tree;
    next.tree_bytes = plan.rollback->state.checkpoint.tree_bytes;
    next.has_single_nodes = true;
    usage_table_.set_live_bytes(plan.rollback->live_bytes, next.generation);
  }
  if (!plan.relocation) return {};
  TRY(relocate(backend_, node_streams(), *plan.relocation, usage_table_, next));
  return node_streams().flush();  // The merge reads what was moved.
}

Status Checkpointer::checkpoint(CheckpointPlan plan) {
  const BlockingScope blocking;
  const Status status = run(plan);
  grace_.admit_readers();
  return status.ok() ? status : context_.fail(status.error());
}

Status Checkpointer::run(CheckpointPlan& plan) {
  const CheckpointInput input = TRY(committer_.freeze_for_checkpoint(plan.seal_segments));
  for (const WrittenSegment& written : input.written_segments) TRY(usage_table_.note(written));
  Checkpoint next = context_.peek(&State::checkpoint);
  next.generation = Generation{raw(next.generation) + 1};

  TRY(replace_trees(plan, next));

  std::ranges::sort(plan.touched);
  std::ranges::sort(plan.touched_in_usage_table);
  TreeWriter writer(context_, backend_, usage_table_, node_streams(), next);
  next.tree = TRY(merge_tree(next.tree, input.memtable->changes(), plan.touched,
                             context_.settings.node_bytes, writer));
  next.object_limit = input.counters[0];

  const Time now = context_.environment.now();
  if (plan.new_snapshot)
    usage_table_.add_snapshot({*plan.new_snapshot, now, next, input.counters, input.timeline});
  if (plan.old_snapshot) usage_table_.remove_snapshot(*plan.old_snapshot);
  open_ = {input.open, nodes_.open_segment(), twin_nodes_.open_segment()};
  const std::vector<SegmentId> retired =
      usage_table_.retire(open_, held_below(), now, grace_.decide(usage_table_, now));
  next.usage_table =
      TRY(usage_table_.save(backend_, node_streams(), next.usage_table, plan.touched_in_usage_table,
                            context_.settings.node_bytes));
  TRY(plan.seal_segments ? node_streams().seal() : node_streams().flush());
  // The usage table saw each node go by.
  for (Stream* stream : {&nodes_, &twin_nodes_}) stream->take_written_segments();
  open_ = {input.open, nodes_.open_segment(), twin_nodes_.open_segment()};

  const Snapshot* state = plan.rollback ? &plan.rollback->state : nullptr;
  TRY(committer_.commit_checkpoint(next, input.log_end, state));
  install(next, state);
  writer.evict_superseded();
  for (const SegmentId& segment : retired) slots_.free_segment(segment);
  count_needed_bytes();
  ++checkpoints_;
  return {};
}

Status Checkpointer::recount() {
  Checkpoint checkpoint = context_.peek(&State::checkpoint);
  TRY(usage_table_.recount(context_.backend, checkpoint));
  const Lock lock(context_.mutex);
  context_.state.checkpoint.tree_bytes = checkpoint.tree_bytes;
  return {};
}

void Checkpointer::install(const Checkpoint& checkpoint, const Snapshot* state) {
  std::unique_ptr<Memtable> merged;  // Freed after the lock is released.
  const Lock lock(context_.mutex);
  context_.state.checkpoint = checkpoint;
  context_.state.is_unchanged_copy = false;
  if (state != nullptr) context_.state.counters = state->counters;
  merged = std::move(context_.state.frozen);
}

void Checkpointer::count_needed_bytes() {
  uint64_t bytes = 0;
  for (const auto& [slot, segment] : usage_table_.segments()) {
    bytes += usage_table_.held_by_snapshot(segment) ? segment.length : segment.used_bytes();
  }
  needed_bytes_ = bytes;
  context_.cache.leave_room(usage_table_.memory_bytes());
}

void Checkpointer::report(Stats& stats) const {
  stats["checkpoint.count"] = checkpoints_;
  stats["space.live_bytes"] = needed_bytes_;
}

}  // namespace bigdir
