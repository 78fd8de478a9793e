#include "engine/usage_table.h"

#include <algorithm>
#include <deque>

#include "engine/btree/merge.h"
#include "engine/usage_records.h"

namespace bigdir {

namespace {

template <class ByGeneration>
bool is_held_by_any(const Segment& segment, const ByGeneration& trees) {
  if (segment.born == Generation{}) return false;
  const auto first_since = trees.lower_bound(segment.born);
  return first_since != trees.end() &&
         (segment.live_bytes > 0 || first_since->first < segment.died);
}

}  // namespace

bool Segment::is_past_grace(Time now, Duration grace) const {
  const int64_t seconds = std::chrono::ceil<std::chrono::seconds>(grace).count();
  return unneeded_since != 0 && (seconds == 0 || now.seconds - seconds > unneeded_since);
}

class UsageTable::Writer final : public MergeHost {
 public:
  Writer(UsageTable& usage_table, Backend& backend, Mirror streams)
      : usage_table_(usage_table), backend_(backend), streams_(streams) {}

  Result<NodeRef> read(const Pointer& node) override {
    return read_node(backend_, node, BlockKind::kUsageNode);
  }

  Result<Pointer> write(Key first, std::string_view payload) override {
    const Pointer node = TRY(streams_.append({BlockKind::kUsageNode, first, payload}));
    TRY(usage_table_.add_own_node(node));
    return node;
  }

  Status drop_node(const Pointer& node) override {
    for (const Pointer& copy : Copies(node))
      TRY(usage_table_.holder_of(copy))->usage_table_bytes -= copy.length;
    return {};
  }

 private:
  UsageTable& usage_table_;
  Backend& backend_;
  const Mirror streams_;
};

Status UsageTable::load(Backend& backend, const Pointer& root) {
  std::vector<Pointer> nodes;
  const auto read = [&](const Pointer& node) -> Result<NodeRef> {
    std::string buffer;
    const Block block = TRY(read_block(backend, node, BlockKind::kUsageNode, buffer));
    if (block.is_from_twin) store_anew();
    return Node::parse(block.payload);
  };
  const Status loaded = for_each_node(root, read, [&](const Subtree& subtree) -> Result<bool> {
    nodes.push_back(subtree.pointer);
    const Node& node = *subtree.node;
    for (size_t i = 0; node.level() == 0 && i < node.size(); ++i)
      TRY(load_record(node.key(i), node.value(i)));
    return true;
  });
  for (const Pointer& node : nodes) TRY(add_own_node(node));
  TRY(loaded);
  return check_sizes(backend.segment_bytes());
}

Status UsageTable::add_own_node(const Pointer& node) {
  for (const Pointer& copy : Copies(node))
    TRY(note({copy.segment, copy.end()}))->usage_table_bytes += copy.length;
  return {};
}

Status UsageTable::check_sizes(uint64_t segment_bytes) const {
  const bool fits = std::ranges::all_of(segments_, [&](const auto& entry) {
    return entry.second.length <= segment_bytes && entry.second.serial != 0 &&
           entry.second.used_bytes() <= entry.second.length;
  });
  return fits ? Status() : damaged("usage table: a segment is overfull");
}

Status UsageTable::load_record(Key key, std::string_view value) {
  Decoder in(value);
  if (key == segment_key(key.offset)) {
    const Segment& segment = segments_[key.offset] = decode_segment(in);
    if (segment.serial == 0) in.fail();
    if (in.remaining() > 0) adopted_[segment.serial] = {in.number(), in.number()};
  } else if (key == pin_key(key.offset)) {
    const Pin pin = decode_pin(key.offset, in);
    if (pins_.emplace(pin.id, pin).second) ++pinned_[pin.base];
  } else if (const Generation generation{key.offset}; key == snapshot_key(generation)) {
    snapshots_[generation] = decode_snapshot(generation, in);
  } else {
    in.fail();
  }
  return in.done() ? Status() : damaged("usage table record");
}

std::string UsageTable::encode_record(Key key) const {
  if (key.kind() == kPinRecord)
    return pins_.contains(key.offset) ? encode_pin(pins_.at(key.offset)) : "";
  if (key.kind() == kSnapshotRecord) {
    const auto found = snapshots_.find(Generation{key.offset});
    return found == snapshots_.end() ? "" : encode_snapshot(found->second);
  }
  const auto found = segments_.find(key.offset);
  if (found == segments_.end()) return "";
  const auto adopted = adopted_.find(found->second.serial);
  return encode_segment(found->second, adopted == adopted_.end() ? nullptr : &adopted->second);
}

Result<Pointer> UsageTable::save(Backend& backend, Mirror streams, const Pointer& root,
                                 std::span<const Key> touched, size_t node_bytes) {
  if (std::exchange(is_stored_whole_, true)) {
    Result<Pointer> saved = save_changes(backend, streams, root, touched, node_bytes);
    if (!saved.is(Error::kDamage)) return saved;
  }
  // All of it is in memory, so damage to the stored form costs only writing it anew.
  for (auto& [slot, segment] : segments_) {
    segment.usage_table_bytes = 0;
    unsaved_.insert(segment_key(slot));
  }
  for (const auto& [generation, snapshot] : snapshots_) unsaved_.insert(snapshot_key(generation));
  for (const auto& [id, pin] : pins_) unsaved_.insert(pin_key(id));
  return save_changes(backend, streams, {}, {}, node_bytes);
}

Result<Pointer> UsageTable::save_changes(Backend& backend, Mirror streams, const Pointer& root,
                                         std::span<const Key> touched, size_t node_bytes) {
  ChangeSet changes;
  std::deque<std::string> values;
  for (const Key key : std::exchange(unsaved_, {})) {
    std::string& value = values.emplace_back(encode_record(key));
    *changes.emplace(key).first = {
        value.data(), static_cast<uint16_t>(value.size()),
        value.empty() ? KeyChange::State::kErased : KeyChange::State::kValue};
  }
  Writer writer(*this, backend, streams);
  return merge_tree(root, changes, touched, node_bytes, writer);
}

std::vector<Snapshot> UsageTable::list_snapshots() const {
  std::vector<Snapshot> list;
  list.reserve(snapshots_.size());
  for (const auto& [generation, snapshot] : snapshots_) list.push_back(snapshot);
  return list;
}

const Snapshot* UsageTable::find_snapshot(std::string_view name) const {
  for (const auto& [generation, snapshot] : snapshots_) {
    if (snapshot.name == name) return &snapshot;
  }
  return nullptr;
}

std::vector<Pointer> UsageTable::trees(const Checkpoint& present) const {
  std::vector<Pointer> roots;
  roots.reserve(snapshots_.size() + 1);
  for (const auto& [generation, snapshot] : snapshots_) roots.push_back(snapshot.checkpoint.tree);
  roots.push_back(present.tree);
  return roots;
}

bool UsageTable::held_by_snapshot(const Segment& segment) const {
  return is_held_by_any(segment, snapshots_);
}

bool UsageTable::held_by_pin(const Segment& segment) const {
  return is_held_by_any(segment, pinned_);
}

Key UsageTable::key_of_page(SegmentId segment, Key owner) const {
  const auto found = adopted_.find(segment.serial);
  return found == adopted_.end() ? owner : found->second.apply(owner);
}

Result<Segment*> UsageTable::note(const WrittenSegment& written) {
  Segment& segment =
      segments_.try_emplace(written.segment.slot, Segment{written.segment.serial}).first->second;
  if (segment.serial != written.segment.serial)
    return damaged("usage table: two segments share a slot");
  if (written.length > segment.length) {
    segment.length = written.length;
    unsaved_.insert(segment_key(written.segment.slot));
  }
  return &segment;
}

Result<Segment*> UsageTable::holder_of(const Pointer& block) {
  const auto found = segments_.find(block.segment.slot);
  if (found == segments_.end() || found->second.serial != block.segment.serial) {
    return damaged("usage table: a segment is missing");
  }
  return &found->second;
}

Status UsageTable::add(const Pointer& block, Generation now) {
  if (is_inherited(block.segment)) return {};
  if (block.has_twin()) TRY(add(block.second_copy(), now));
  Segment& segment = *TRY(note({block.segment, block.end()}));
  segment.live_bytes += block.length;
  if (segment.born == Generation{}) segment.born = now;
  unsaved_.insert(segment_key(block.segment.slot));
  return {};
}

Status UsageTable::drop(const Pointer& block, Generation now) {
  if (is_inherited(block.segment)) return {};
  if (block.has_twin()) TRY(drop(block.second_copy(), now));
  Segment& segment = *TRY(holder_of(block));
  if (segment.live_bytes < block.length)
    return damaged("usage table: a segment's count is too low");
  segment.live_bytes -= block.length;
  if (segment.live_bytes == 0) segment.died = now;
  unsaved_.insert(segment_key(block.segment.slot));
  return {};
}

Status UsageTable::keep(const WrittenSegment& written, Generation first, Generation last) {
  if (is_inherited(written.segment)) return {};
  Segment& segment = *TRY(note(written));
  segment.born = segment.born == Generation{} ? first : std::min(segment.born, first);
  segment.died = std::max(segment.died, Generation{raw(last) + 1});
  unsaved_.insert(segment_key(written.segment.slot));
  return {};
}

Status UsageTable::check_live_bytes(const LiveBytes& live) const {
  for (const auto& [slot, bytes] : live) {
    const auto found = segments_.find(slot);
    if (found == segments_.end() || bytes < 0 ||
        bytes + found->second.usage_table_bytes > found->second.length) {
      return damaged("usage table: it does not fit the tree");
    }
  }
  return {};
}

void UsageTable::set_live_bytes(const LiveBytes& live, Generation now) {
  for (auto& [slot, segment] : segments_) {
    const auto found = live.find(slot);
    const auto live_bytes = static_cast<uint32_t>(found == live.end() ? 0 : found->second);
    if (std::exchange(segment.live_bytes, live_bytes) == live_bytes) continue;
    if (live_bytes == 0) segment.died = now;
    unsaved_.insert(segment_key(slot));
  }
}

void UsageTable::set_census(uint32_t slot, uint64_t bytes) {
  Segment& segment = segments_.at(slot);
  // More than that counts some block twice, so it would never come down to nothing.
  if (bytes <= segment.length) segment.census_bytes = bytes;
}

void UsageTable::forget_census() {
  for (auto& [slot, segment] : segments_) segment.census_bytes.reset();
}

void UsageTable::count_as_moved(const Pointer& block) {
  for (const Pointer& copy : Copies(block)) {
    const Result<Segment*> holder = holder_of(copy);
    if (!holder.ok()) continue;
    std::optional<uint32_t>& bytes = (*holder)->census_bytes;
    bytes = bytes >= copy.length ? std::optional(*bytes - copy.length) : std::nullopt;
  }
}

void UsageTable::end_repacking(SegmentId id, const Segment& before) {
  const Result<Segment*> left = holder_of({id});
  if (!left.ok() || !held_by_snapshot(**left)) return;
  Segment& segment = **left;
  segment.stuck = !segment.census_bytes || segment.census_bytes == before.census_bytes;
  segment.census_bytes.reset();
}

void UsageTable::add_snapshot(const Snapshot& snapshot) {
  snapshots_[snapshot.checkpoint.generation] = snapshot;
  unsaved_.insert(snapshot_key(snapshot.checkpoint.generation));
}

void UsageTable::remove_snapshot(Generation generation) {
  if (is_pinned(generation)) {
    snapshots_.at(generation).name = std::string(kBasePrefix) + std::to_string(raw(generation));
  } else {
    snapshots_.erase(generation);
  }
  unsaved_.insert(snapshot_key(generation));
}

void UsageTable::set_pin(const Pin& pin) {
  if (pins_.insert_or_assign(pin.id, pin).second) ++pinned_[pin.base];
  unsaved_.insert(pin_key(pin.id));
  forget_census();  // It assumed that what moves in one tree moves in all.
}

void UsageTable::remove_pin(uint64_t id) {
  const auto pin = pins_.extract(id);
  if (pin.empty()) return;
  unsaved_.insert(pin_key(id));
  const Generation base = pin.mapped().base;
  if (--pinned_[base] > 0) return;
  pinned_.erase(base);
  if (snapshots_.contains(base) && snapshots_.at(base).is_hidden()) remove_snapshot(base);
}

Status UsageTable::adopt(const WrittenSegment& written, Renumbering renumbering) {
  TRY(note(written));
  adopted_[written.segment.serial] = renumbering;
  return {};
}

std::vector<SegmentId> UsageTable::retire(std::span<const std::optional<SegmentId>> open,
                                          uint64_t held_below, Time now, Duration grace) {
  std::vector<SegmentId> retired;
  if (held_below == kHoldsAll) return retired;
  for (auto& [slot, segment] : segments_) {
    const SegmentId id{slot, segment.serial};
    if (segment.census_bytes == 0 && segment.died != segment.born) {
      segment.died = segment.born;
      unsaved_.insert(segment_key(slot));
    }
    if (segment.used_bytes() > 0 || held_by_snapshot(segment) || std::ranges::count(open, id) > 0) {
      continue;
    }
    if (segment.unneeded_since == 0) {
      if (segment.serial < held_below) continue;
      segment.unneeded_since = std::max<int64_t>(now.seconds, 1);
      unsaved_.insert(segment_key(slot));
    }
    if (segment.is_past_grace(now, grace)) retired.push_back(id);
  }
  for (const SegmentId& id : retired) {
    segments_.erase(id.slot);
    adopted_.erase(id.serial);
    unsaved_.insert(segment_key(id.slot));
  }
  return retired;
}

}  // namespace bigdir
