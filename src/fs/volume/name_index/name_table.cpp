#include "fs/volume/name_index/name_table.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace bigdir {

uint64_t NameTable::slots_for(uint64_t names) {
  return std::bit_ceil(std::max<uint64_t>(names + names / 2, 16));
}

void NameTable::reserve(uint64_t names) {
  if (slots_for(names) > slots_.size()) resize(slots_for(names));
}

void NameTable::resize(uint64_t slots) {
  place_newest();
  filter_ = std::vector<uint64_t>(slots / kSlotsPerWord);
  for (const uint64_t slot : std::exchange(slots_, std::vector<uint64_t>(slots))) {
    if (slot == 0) continue;
    place(slot);
    add_to_filter(hash_of(slot));
  }
}

void NameTable::place_newest() {
  if (newest_ != 0) place(std::exchange(newest_, 0));
}

void NameTable::place(uint64_t slot) {
  size_t i = home(hash_of(slot));
  while (slots_[i] != 0) i = after(i);
  slots_[i] = slot;
}

void NameTable::insert(IndexRecord record) {
  if (size_ == 0) base_ = raw(record.position) - 1;
  reserve(++size_);
  place_newest();
  newest_ = raw(record.hash) << kPositionBits | (raw(record.position) - base_);
  add_to_filter(record.hash);
  prefetch_line(&slots_[home(record.hash)]);
}

void NameTable::erase(IndexRecord record) {
  if (size_ == 0) return;
  place_newest();
  size_t gap = home(record.hash);
  for (; slots_[gap] == 0 || position_of(slots_[gap]) != record.position; gap = after(gap)) {
    if (slots_[gap] == 0) return;
  }
  // Close the gap, so that a name which comes and goes leaves nothing behind.
  const size_t mask = slots_.size() - 1;
  for (size_t i = after(gap); slots_[i] != 0; i = after(i)) {
    if (((i - home(hash_of(slots_[i]))) & mask) < ((i - gap) & mask)) continue;
    slots_[gap] = slots_[i];
    gap = i;
  }
  slots_[gap] = 0;
  if (8 * slots_for(--size_) <= slots_.size()) resize(2 * slots_for(size_));
}

std::vector<IndexRecord> NameTable::sorted() const {
  std::vector<IndexRecord> records;
  records.reserve(size_);
  // Slots are nearly in order already, so each record moves only a step or two.
  const auto add = [&](uint64_t slot) {
    if (slot == 0) return;
    records.push_back({hash_of(slot), position_of(slot)});
    for (size_t i = records.size() - 1; i > 0 && records[i] < records[i - 1]; --i) {
      std::swap(records[i], records[i - 1]);
    }
  };
  for (const uint64_t slot : slots_) add(slot);
  add(newest_);
  return records;
}

}  // namespace bigdir
