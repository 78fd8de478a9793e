#include "engine/dirty_pages.h"

#include <algorithm>
#include <cstring>

namespace bigdir {

std::span<char> DirtyPages::write(Key key, std::string_view old, size_t offset,
                                  std::string_view bytes) {
  const size_t size = std::max(old.size(), offset + bytes.size());
  CHECK(size <= max_bytes(key));
  Page& page = pages_.emplace(key).value;
  if (page.data == nullptr) page.is_patched = !old.empty() && !bytes.empty();
  if (page.data == nullptr || page.capacity < size) {
    // Most small files are written once. A page that grows once will grow again. No two pages may
    // share an address, since the memtable knows them by it.
    page.capacity = page.data == nullptr ? std::max<size_t>(size, 1) : max_bytes(key);
    page.data = arena_.allocate(page.capacity);
  }
  if (old.data() != page.data) copy_bytes(old, page.data);
  if (offset > old.size()) std::memset(page.data + old.size(), 0, offset - old.size());
  copy_bytes(bytes, page.data + offset);
  page.size = size;
  page.may_compress = true;
  return {page.data, size};
}

}  // namespace bigdir
