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
            Map(memory), Map(memory), Map(memory), Map(memory)},
      holes_(memory) {}

const ChangeSet& ChangeSet::none() {
  static NoDestructor<ChangeSet> empty;
  return *empty;
}

std::pair<KeyChange*, bool> ChangeSet::emplace(Key key, Spacing spacing) {
  const auto [change, is_new, before] = maps_[map_index(key)].emplace(key);
  if (!is_new) return {&change, false};
  ++size_;
  if (before == nullptr || !continues_cluster(before->first, key, spacing)) ++clusters_;
  return {&change, true};
}

void ChangeSet::erase(Key key) {
  KeyChange* change = emplace(key).first;
  if (change->is_new) {
    maps_[map_index(key)].erase(key);
    --size_;
  } else {
    *change = {};
  }
}

void ChangeSet::erase(KeyRange range) {
  if (!(range.begin < range.end)) return;
  for (size_t i = map_index(range.begin); i <= map_index(range.end); ++i) {
    Map& map = maps_[i];
    size_ -= map.size();
    map.erase(range);
    size_ += map.size();
  }

  bool joins_any = false;
  for (auto hole = holes_.lower_bound(range.begin);
       hole != holes_.end() && !(range.end < hole->second); ++hole) {
    range = {std::min(range.begin, hole->second), std::max(range.end, hole->first)};
    joins_any = true;
  }
  if (joins_any) {
    holes_.erase(range);
  } else {
    ++clusters_;
  }
  holes_.emplace(range.end).value = range.begin;
}

std::optional<Key> ChangeSet::end_of_hole_at(Key key) const {
  const auto hole = holes_.upper_bound(key);
  if (hole == holes_.end() || key < hole->second) return std::nullopt;
  return hole->first;
}

Key ChangeSet::next_hole(Key key) const {
  auto hole = holes_.upper_bound(key);
  if (hole != holes_.end() && !(key < hole->second)) ++hole;
  return hole == holes_.end() ? kEndKey : hole->second;
}

bool ChangeSet::hides_any(KeyRange range) const {
  const auto hole = holes_.upper_bound(range.begin);
  return hole != holes_.end() && hole->second < range.end;
}

}  // namespace bigdir
