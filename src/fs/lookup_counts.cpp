#include "fs/lookup_counts.h"

#include <algorithm>

namespace bigdir {

void LookupCounts::add(Ino ino) {
  uint8_t& counted = groups_[raw(ino) / kGroupSize][raw(ino) % kGroupSize];
  if (counted == 0) ++inodes_;
  if (counted == kFullCount) {
    ++excess_[ino];
  } else {
    ++counted;
  }
}

void LookupCounts::release(Ino ino, uint64_t count) {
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

bool LookupCounts::contains(Ino ino) const {
  const auto group = groups_.find(raw(ino) / kGroupSize);
  return group != groups_.end() && group->second[raw(ino) % kGroupSize] != 0;
}

void* LookupCounts::CountingResource::do_allocate(size_t size, size_t alignment) {
  bytes += size;
  return std::pmr::new_delete_resource()->allocate(size, alignment);
}

void LookupCounts::CountingResource::do_deallocate(void* block, size_t size, size_t alignment) {
  bytes -= size;
  std::pmr::new_delete_resource()->deallocate(block, size, alignment);
}

bool LookupCounts::CountingResource::do_is_equal(const memory_resource& other) const noexcept {
  return this == &other;
}

}  // namespace bigdir
