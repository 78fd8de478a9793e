#pragma once

#include <span>

#include "engine/arena.h"
#include "engine/btree/key_map.h"
#include "engine/key_space.h"

namespace bigdir {

// The pages that one commit will write, in the order of file and offset, so that they are stored in
// the order in which they will be read. A page is as long as its last byte requires.
class DirtyPages {
 public:
  struct Page {
    char* data = nullptr;
    uint16_t size = 0;
    uint16_t capacity = 0;
    bool may_compress = true;
    bool is_patched = false;  // It has new bytes, and some from an earlier commit.

    std::string_view bytes() const { return {data, size}; }
  };

  explicit DirtyPages(ChunkPool& pool) : arena_(pool), map_leaves_(pool), pages_(&map_leaves_) {}

  const KeyMap<Page>& pages() const { return pages_; }
  // Erased pages count until the commit.
  uint64_t memory_bytes() const { return arena_.bytes() + pages_.size() * kBytesPerPage; }

  // Makes the page `old`, with `bytes` laid over it at `offset` and zeros in any gap.
  std::span<char> write(Key key, std::string_view old, size_t offset, std::string_view bytes);
  void keep_uncompressed(Key key) { pages_.find(key)->may_compress = false; }
  void erase(Key key) { pages_.erase(key); }
  void erase(KeyRange range) { pages_.erase(range); }

 private:
  // The map's share here; on disk, the block's header and its record in the log.
  static constexpr uint64_t kBytesPerPage = 80;

  Arena arena_;
  RecyclingArena map_leaves_;
  KeyMap<Page> pages_;
};

}  // namespace bigdir
