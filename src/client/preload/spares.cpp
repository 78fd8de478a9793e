#include "client/preload/spares.h"

#include <algorithm>
#include <atomic>
#include <span>

#include "client/preload/kernel.h"

namespace bigdir::preload {
namespace {

struct Spare {
  int fd;
  uint32_t anchor;
};

std::array<Spare, 4> spare_slots;
size_t spare_count = 0;
// The kernel has no free number below this.
std::atomic<int> first_free_bound = 0;

std::span<Spare> spares() { return {spare_slots.data(), spare_count}; }

}  // namespace

bool keep_as_spare(int fd, uint32_t anchor) {
  if (spare_count == spare_slots.size()) return false;
  spare_slots[spare_count++] = {fd, anchor};
  return true;
}

int take_spare(uint32_t anchor) {
  const auto lowest = std::ranges::min_element(spares(), {}, &Spare::fd);
  if (spare_count == 0 || lowest->anchor != anchor || lowest->fd >= first_free_bound) {
    return close_spares(), -1;
  }
  const int fd = lowest->fd;
  *lowest = spare_slots[--spare_count];
  return fd;
}

bool is_spare(int fd) { return std::ranges::count(spares(), fd, &Spare::fd) > 0; }

bool has_spares() { return spare_count > 0; }

void close_spares() {
  while (spare_count > 0) close_placeholder(spare_slots[--spare_count].fd);
}

void close_placeholder(int fd) {
  note_closed(fd);
  sys(SYS_close, fd);
}

void note_allocated(int fd) { first_free_bound.store(fd + 1, std::memory_order_relaxed); }

void note_closed(int fd) {
  if (fd < first_free_bound) first_free_bound.store(fd, std::memory_order_relaxed);
}

}  // namespace bigdir::preload
