#include "fs/ram/heap.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/check.h"

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

namespace bigdir::ram {
namespace {

constexpr size_t kSlabBytes = 256 * kKiB;
constexpr size_t kRegionBytes = 64 * kMiB;
constexpr size_t kMaxWarmSlabs = 8;
// More than the sizes of record that one transaction can allocate.
constexpr size_t kSpareSlabs = 32;

struct SizeClass {
  size_t index;
  size_t slot_bytes;
};

// Steps of 8 bytes up to 256, then sixteen steps to each doubling.
SizeClass size_class_of(size_t bytes) {
  const size_t last_byte = std::max<size_t>(bytes, 1) - 1;
  const size_t shift = std::max<size_t>(std::bit_width(last_byte), 8) - 5;
  const size_t step = last_byte >> shift;
  return {(shift - 3) * 16 + step, (step + 1) << shift};
}

size_t offset_in_slab(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kSlabBytes;
}

}  // namespace

// The header at the start of a slab. Slots are carved off in order, so that the rest stays
// untouched and costs no RAM.
struct Heap::Slab {
  Slab* previous = nullptr;
  Slab* next = nullptr;
  char* freed = nullptr;  // A list through the freed slots.
  uint32_t carved_bytes = sizeof(Slab);
  uint32_t live_slots = 0;

  bool has_free_slot(size_t slot_bytes) const {
    return freed != nullptr || carved_bytes + slot_bytes <= kSlabBytes;
  }

  void join(Slab*& head) {
    previous = nullptr;
    next = head;
    if (next != nullptr) next->previous = this;
    head = this;
  }

  void leave(Slab*& head) const {
    (previous != nullptr ? previous->next : head) = next;
    if (next != nullptr) next->previous = previous;
  }
};

Heap::~Heap() {
  for (char* region : regions_) {
    ASAN_UNPOISON_MEMORY_REGION(region, kRegionBytes);
    munmap(region, kRegionBytes);
  }
}

size_t Heap::slot_bytes(size_t bytes) { return size_class_of(bytes).slot_bytes; }

bool Heap::prepare(uint64_t bytes) {
  while (cold_slabs_.size() < 2 * bytes / kSlabBytes + kSpareSlabs) {
    if (!map_region()) return false;
  }
  return true;
}

void* Heap::do_allocate(size_t bytes, size_t alignment) {
  CHECK(bytes <= kLargestSlotBytes && alignment <= kAlignment);
  const SizeClass size = size_class_of(bytes);
  Slab*& head = partial_slabs_[size.index];
  if (head == nullptr) head = open_slab();

  Slab* slab = head;
  const bool reused = slab->freed != nullptr;
  char* slot = reused ? slab->freed : reinterpret_cast<char*>(slab) + slab->carved_bytes;
  ASAN_UNPOISON_MEMORY_REGION(slot, size.slot_bytes);
  if (reused) {
    std::memcpy(static_cast<void*>(&slab->freed), slot, sizeof slab->freed);
  } else {
    slab->carved_bytes += size.slot_bytes;
    footprint_bytes_ += size.slot_bytes;
  }
  ++slab->live_slots;
  live_bytes_ += size.slot_bytes;
  if (!slab->has_free_slot(size.slot_bytes)) slab->leave(head);
  return slot;
}

void Heap::do_deallocate(void* slot, size_t bytes, size_t /*alignment*/) {
  const SizeClass size = size_class_of(bytes);
  Slab*& head = partial_slabs_[size.index];
  auto* slab = reinterpret_cast<Slab*>(static_cast<char*>(slot) - offset_in_slab(slot));
  if (!slab->has_free_slot(size.slot_bytes)) slab->join(head);

  ASAN_UNPOISON_MEMORY_REGION(slot, size.slot_bytes);
  std::memcpy(slot, static_cast<void*>(&slab->freed), sizeof slab->freed);
  ASAN_POISON_MEMORY_REGION(slot, size.slot_bytes);
  slab->freed = static_cast<char*>(slot);
  live_bytes_ -= size.slot_bytes;
  if (--slab->live_slots == 0) {
    slab->leave(head);
    retire_slab(slab);
  }
}

bool Heap::map_region() {
  void* mapped = mmap(nullptr, kRegionBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) return false;
  // The kernel would fill the slabs that were given back, to make huge pages of them.
  madvise(mapped, kRegionBytes, MADV_NOHUGEPAGE);

  char* region = regions_.emplace_back(static_cast<char*>(mapped));
  for (size_t end = kRegionBytes - offset_in_slab(region); end >= kSlabBytes; end -= kSlabBytes) {
    cold_slabs_.push_back(region + end - kSlabBytes);
  }
  return true;
}

Heap::Slab* Heap::open_slab() {
  std::vector<char*>& source = warm_slabs_.empty() ? cold_slabs_ : warm_slabs_;
  if (source.empty()) CHECK(map_region());
  auto* slab = new (source.back()) Slab;
  source.pop_back();
  footprint_bytes_ += slab->carved_bytes;
  return slab;
}

void Heap::retire_slab(Slab* slab) {
  footprint_bytes_ -= slab->carved_bytes;
  const bool keep = warm_slabs_.size() < kMaxWarmSlabs;
  if (!keep) madvise(slab, kSlabBytes, MADV_DONTNEED);
  (keep ? warm_slabs_ : cold_slabs_).push_back(reinterpret_cast<char*>(slab));
}

}  // namespace bigdir::ram
