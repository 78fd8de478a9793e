#include "engine/btree/change_set.h"

#include <algorithm>
#include <utility>

#include "base/lifetime.h"

namespace bigdir {
namespace {

bool continues_cluster(Key before, Key key, Spacing spacing) {
  if (key.id == before.id) return key.offset - before.offset == 1;
  return spacing == Spacing::kClose && key.id - before.id == 1 && key.offset == 0;
}

}  // namespace

ChangeSet::Cursor::Cursor(const ChangeSet& set, Key from)
    : set_(&set), map_(&set.maps_[map_index(from)]), at_(map_->lower_bound(from)) {
  skip_exhausted_maps();
}

void ChangeSet::Cursor::skip_exhausted_maps() {
  while (at_ == map_->end() && map_ != &set_->maps_.back()) at_ = (++map_)->begin();
  key_ = at_ == map_->end() ? kEndKey : at_->first;
}

ChangeSet::ChangeSet(std::pmr::memory_resource* memory)
    : maps_{Map(memory), Map(memory), Map(memory), Map(memory),
            Map(memory), Map(memory), Map(memory), Map(memory)} {}

const ChangeSet& ChangeSet::none() {
  static NoDestructor<ChangeSet> empty;
  return *empty;
}

const KeyChange* ChangeSet::find(Key key) const {
  const Map& map = maps_[map_index(key)];
  if (map.empty()) return nullptr;
  // A directory that is being filled is older than its files, so it tends to be the first.
  if (!(map.begin()->first < key))
    return map.begin()->first == key ? &map.begin()->second : nullptr;
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

KeyChange* ChangeSet::find(Key key) {
  return const_cast<KeyChange*>(std::as_const(*this).find(key));
}

std::pair<KeyChange*, bool> ChangeSet::emplace(Key key, Spacing spacing) {
  Map& map = maps_[map_index(key)];
  if (!map.empty() && map.begin()->first == key) return {&map.begin()->second, false};
  const size_t size_before = map.size();
  const auto at = map.try_emplace(map.end(), key);
  if (map.size() == size_before) return {&at->second, false};
  ++size_;
  if (at == map.begin() || !continues_cluster(std::prev(at)->first, key, spacing)) ++clusters_;
  return {&at->second, true};
}

void ChangeSet::erase(Key key) {
  KeyChange* change = emplace(key).first;
  if (change->is_new) {
    size_ -= maps_[map_index(key)].erase(key);
  } else {
    *change = {};
  }
}

void ChangeSet::erase(KeyRange range) {
  if (!(range.begin < range.end)) return;
  for (size_t i = map_index(range.begin); i <= map_index(range.end); ++i) {
    Map& map = maps_[i];
    size_ -= map.size();
    map.erase(map.lower_bound(range.begin), map.lower_bound(range.end));
    size_ += map.size();
  }

  auto hole = holes_.upper_bound(range.begin);
  if (hole != holes_.begin() && !(std::prev(hole)->second < range.begin)) --hole;
  if (hole == holes_.end() || range.end < hole->first) ++clusters_;
  while (hole != holes_.end() && !(range.end < hole->first)) {
    range = {std::min(range.begin, hole->first), std::max(range.end, hole->second)};
    hole = holes_.erase(hole);
  }
  holes_.emplace_hint(hole, range.begin, range.end);
}

std::optional<Key> ChangeSet::end_of_hole_at(Key key) const {
  const auto after = holes_.upper_bound(key);
  if (after == holes_.begin() || !(key < std::prev(after)->second)) return std::nullopt;
  return std::prev(after)->second;
}

Key ChangeSet::next_hole(Key key) const {
  const auto after = holes_.upper_bound(key);
  return after == holes_.end() ? kEndKey : after->first;
}

bool ChangeSet::hides_any(KeyRange range) const {
  const auto after = holes_.lower_bound(range.end);
  return after != holes_.begin() && range.begin < std::prev(after)->second;
}

uint64_t ChangeSet::memory_bytes() const {
  // With the slack of the maps' nodes.
  constexpr uint64_t kBytesPerChange = 48;
  return size() * kBytesPerChange;
}

}  // namespace bigdir
