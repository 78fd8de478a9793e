#pragma once

#include <span>
#include <string_view>

#include "fs/ram/heap.h"
#include "fs/types.h"

namespace bigdir::ram {

// The bytes of one file, by page. A missing page is a hole. A page takes only as much memory as
// reaches its last written byte; the rest of it reads as zeros.
class FileData {
 public:
  explicit FileData(Heap* heap) : pages_(heap) {}
  ~FileData();
  FileData(const FileData&) = delete;
  FileData& operator=(const FileData&) = delete;

  uint64_t page_count() const { return pages_.size(); }

  void read(uint64_t offset, std::span<char> into) const;
  // The first offset at or after `offset` that is in data, or in a hole; else kMaxFileBytes.
  uint64_t seek(uint64_t offset, Seek what) const;
  // About how much more memory a write would take. Zero if it only overwrites.
  uint64_t cost_of_write(uint64_t offset, uint64_t length) const;

  void write(uint64_t offset, std::string_view bytes);
  // Frees the pages within [offset, end), and clears the rest of that range.
  void punch(uint64_t offset, uint64_t end);

 private:
  using Page = std::span<char>;

  Page page_at(uint64_t index) const;
  std::pmr::memory_resource& heap() const { return *pages_.get_allocator().resource(); }
  void release(Page page);

  HeapMap<uint64_t, Page> pages_;
};

}  // namespace bigdir::ram
