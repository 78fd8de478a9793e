#include "fs/ram/heap.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <random>

namespace bigdir::ram {
namespace {

bool is_in_ram(void* address) {
  char* page = static_cast<char*>(address) - reinterpret_cast<uintptr_t>(address) % getpagesize();
  unsigned char state = 0;
  EXPECT_EQ(mincore(page, 1, &state), 0);
  return (state & 1) != 0;
}

TEST(Heap, ASlotWastesAtMostASixteenth) {
  for (size_t bytes = 1; bytes <= Heap::kLargestSlotBytes; ++bytes) {
    const size_t slot = Heap::slot_bytes(bytes);
    ASSERT_TRUE(slot >= bytes && slot - bytes <= std::max<size_t>(7, bytes / 16)) << bytes;
    ASSERT_EQ(Heap::slot_bytes(slot), slot);
  }
}

TEST(Heap, SlotsOfAnySizeKeepTheirBytesAndAreAllAccountedFor) {
  Heap heap;
  std::mt19937_64 random(1);
  std::vector<std::string_view> slots(2000);
  const auto replace = [&](size_t index, size_t bytes) {
    const char fill = static_cast<char>(index);
    std::string_view& slot = slots[index];
    ASSERT_EQ(slot, std::string(slot.size(), fill));
    if (!slot.empty()) heap.deallocate(const_cast<char*>(slot.data()), slot.size(), 1);
    slot = {};
    if (bytes > 0) slot = {static_cast<char*>(memset(heap.allocate(bytes, 1), fill, bytes)), bytes};
  };
  for (int step = 0; step < 20'000; ++step) {
    const size_t limit = Heap::kLargestSlotBytes >> random() % 17;
    const size_t index = random() % slots.size();
    replace(index, 1 + random() % limit);
  }
  for (size_t index = 0; index < slots.size(); ++index) replace(index, 0);
  EXPECT_EQ(heap.live_bytes(), 0);
  EXPECT_EQ(heap.footprint_bytes(), 0);
}

TEST(Heap, FreedMemoryGoesBackToTheSystem) {
  Heap heap;
  std::vector<void*> pages(10'000);
  for (void*& page : pages) page = memset(heap.allocate(4096, 1), 1, 4096);
  EXPECT_GT(std::ranges::count_if(pages, is_in_ram), 9000);
  for (void* page : pages) heap.deallocate(page, 4096, 1);
  EXPECT_LT(std::ranges::count_if(pages, is_in_ram), 1000);
}

}  // namespace
}  // namespace bigdir::ram
