#include "ops/path/entry_chunk.h"

namespace bigdir {

Status EntryChunk::advance(Listing& listing, Detail detail) {
  constexpr size_t kEntriesPerChunk = 256;
  items_.clear();
  names_.clear();
  const Position start = after_;
  Status read = listing.read(after_, detail, [&](const ListedEntry& entry) {
    if (items_.size() == kEntriesPerChunk) return false;
    const bool has_attr = entry.attr != nullptr;
    const uint32_t type_bits = uint32_t{raw(entry.type)} << 12;
    items_.push_back({names_.size(), entry.name.size(),
                      has_attr ? *entry.attr : Attr{.ino = entry.ino, .mode = type_bits},
                      has_attr});
    names_ += entry.name;
    after_ = entry.position;
    return true;
  });
  if (!read.ok()) {
    items_.clear();
    after_ = start;
  }
  return read;
}

}  // namespace bigdir
