#include "fs/lookup_counts.h"

#include <algorithm>
#include <utility>

namespace bigdir {

void LookupCounts::add(Ino ino) {
  if (!newest_) {
    newest_ = ino;
    return;
  }
  ino = std::exchange(*newest_, ino);
  uint8_t& counted = groups_[raw(ino) / kGroupSize][raw(ino) % kGroupSize];
  if (counted == 0) ++inodes_;
  if (counted == kFullCount) {
    ++excess_[ino];
  } else {
    ++counted;
  }
}

void LookupCounts::release(Ino ino, uint64_t count) {
  if (count > 0 && newest_ == ino) {
    newest_.reset();
    if (--count == 0) return;
  }
  const auto group = groups_.find(raw(ino) / kGroupSize);
  if (group == groups_.end()) return;
  uint8_t& counted = group->second[raw(ino) % kGroupSize];
  if (counted == 0) return;

  if (const auto excess = excess_.find(ino); excess != excess_.end()) {
    const uint64_t taken = std::min(count, excess->second);
    count -= taken;
    excess->second -= taken;
    if (excess->second == 0) excess_.erase(excess);
  }
  counted -= std::min<uint64_t>(count, counted);
  if (counted == 0) --inodes_;
  if (group->second == Group{}) groups_.erase(group);
}

bool LookupCounts::is_in_groups(Ino ino) const {
  const auto group = groups_.find(raw(ino) / kGroupSize);
  return group != groups_.end() && group->second[raw(ino) % kGroupSize] != 0;
}

}  // namespace bigdir
