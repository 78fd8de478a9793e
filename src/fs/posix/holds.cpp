#include "fs/posix/holds.h"

#include <algorithm>

namespace bigdir::posix {

void Holds::add(Ino ino) {
  uint8_t& held = groups_[raw(ino) / kGroupSize][raw(ino) % kGroupSize];
  if (held == 0) ++inodes_;
  if (held == kFullCount) {
    ++excess_[ino];
  } else {
    ++held;
  }
}

void Holds::release(Ino ino, uint64_t count) {
  const auto group = groups_.find(raw(ino) / kGroupSize);
  if (group == groups_.end()) return;
  uint8_t& held = group->second[raw(ino) % kGroupSize];
  if (held == 0) return;

  if (const auto excess = excess_.find(ino); excess != excess_.end()) {
    const uint64_t taken = std::min(count, excess->second);
    count -= taken;
    excess->second -= taken;
    if (excess->second == 0) excess_.erase(excess);
  }
  held -= std::min<uint64_t>(count, held);
  if (held == 0) --inodes_;
  if (group->second == Group{}) groups_.erase(group);
}

bool Holds::contains(Ino ino) const {
  const auto group = groups_.find(raw(ino) / kGroupSize);
  return group != groups_.end() && group->second[raw(ino) % kGroupSize] != 0;
}

void* Holds::Meter::do_allocate(size_t size, size_t alignment) {
  bytes += size;
  return std::pmr::new_delete_resource()->allocate(size, alignment);
}

void Holds::Meter::do_deallocate(void* block, size_t size, size_t alignment) {
  bytes -= size;
  std::pmr::new_delete_resource()->deallocate(block, size, alignment);
}

bool Holds::Meter::do_is_equal(const memory_resource& other) const noexcept {
  return this == &other;
}

}  // namespace bigdir::posix
