#include "engine/diff.h"

#include <map>

#include "base/interrupt.h"

namespace bigdir {
namespace {

// One of the two states, and a place on the way down its tree.
class DiffSide {
 public:
  explicit DiffSide(Engine& engine) : engine_(engine) {
    CHECK(engine.read_only() && engine.follower() == nullptr);
    const auto remember = [&](kv::ReadTransaction& tx) {
      state_ = &tx.state();  // It never changes.
      return Status();
    };
    engine.view(remember).take();
  }

  void go_to_root() {
    pointer_ = state_->checkpoint.tree;
    end_ = kEndKey;
    depth_ = 0;
  }
  const Pointer& pointer() const { return pointer_; }
  Key end() const { return end_; }

  // Zero also where there is no node to read. A scan then finds no records there, or the damage.
  Result<uint8_t> level() {
    if (pointer_.null() || depth_ > kMaxTreeLevel) return 0;
    auto& [pointer, node] = path_[depth_];
    if (pointer != pointer_) {
      node = TRY(read_node(engine_.backend(), pointer_, BlockKind::kNode));
      pointer = pointer_;
    }
    return node->level();
  }

  // From a node whose `level` was above zero.
  void go_down(Key key) {
    const Node& node = *path_[depth_++].second;
    const size_t next = std::max<size_t>(node.lower_bound(key.successor()), 1);
    if (next < node.size()) end_ = std::min(end_, node.key(next));
    const Result<Pointer> child = parse_pointer(node.value(next - 1));
    pointer_ = child.ok() ? *child : Pointer();
  }

  bool has_logged_changes(KeyRange range) const {
    const ChangeSet& changes = state_->active->changes();
    return ChangeSet::Cursor(changes, range.begin).key() < range.end || changes.hides_any(range);
  }

  Status scan(KeyRange range, absl::FunctionRef<void(Key, std::string_view)> take) {
    return engine_.view([&](kv::ReadTransaction& tx) {
      return tx.scan(range, [&](Key key, std::string_view value) -> Result<bool> {
        take(key, value);
        range.begin = key.successor();
        return true;
      });
    });
  }

 private:
  Engine& engine_;
  const State* state_ = nullptr;
  Pointer pointer_;
  Key end_;
  size_t depth_ = 0;
  std::array<std::pair<Pointer, NodeRef>, kMaxTreeLevel + 1> path_;  // As it was last taken.
};

struct Stretch {
  KeyRange keys;
  bool is_shared;
};

// The keys from the start of `range` on that lie in one shared subtree, or else in one leaf of
// each.
Result<Stretch> first_stretch(DiffSide& first, DiffSide& second, KeyRange range) {
  first.go_to_root();
  second.go_to_root();
  for (;;) {
    range.end = std::min({range.end, first.end(), second.end()});
    if (first.pointer() == second.pointer() && !first.pointer().null() &&
        !first.has_logged_changes(range) && !second.has_logged_changes(range)) {
      return Stretch{range, true};
    }
    const uint8_t first_level = TRY(first.level());
    const uint8_t second_level = TRY(second.level());
    if (first_level == 0 && second_level == 0) return Stretch{range, false};
    if (first_level >= second_level) first.go_down(range.begin);
    if (second_level >= first_level) second.go_down(range.begin);
  }
}

Status compare_stretch(DiffSide& first, DiffSide& second, KeyRange range, DifferenceVisitor visit) {
  std::map<Key, std::array<std::optional<std::string>, 2>> records;
  TRY(first.scan(range, [&](Key key, std::string_view value) {
    records.try_emplace(records.end(), key)->second[0] = value;
  }));
  TRY(second.scan(range, [&](Key key, std::string_view value) { records[key][1] = value; }));
  for (const auto& [key, values] : records) {
    if (values[0] != values[1]) TRY(visit(key, values[0], values[1]));
  }
  return {};
}

}  // namespace

Status for_each_difference(Engine& first, Engine& second, KeyRange range, DifferenceVisitor visit) {
  DiffSide first_side(first);
  DiffSide second_side(second);
  while (range.begin < range.end) {
    TRY(check_interrupt());
    const Stretch stretch = TRY(first_stretch(first_side, second_side, range));
    if (!stretch.is_shared) TRY(compare_stretch(first_side, second_side, stretch.keys, visit));
    range.begin = stretch.keys.end;
  }
  return {};
}

}  // namespace bigdir
