#include "engine/page_cache.h"

namespace bigdir {

uint64_t PageCache::Page::memory_bytes() const {
  constexpr uint64_t kBookkeepingBytes = 96;
  return sizeof(Page) + bytes.size() + kBookkeepingBytes;
}

void PageCache::set_capacity(uint64_t bytes) {
  const Lock lock(mutex_);
  capacity_bytes_ = bytes;
  shrink_to(bytes);
}

void PageCache::insert(Key key, const Pointer& pointer, std::string_view bytes) {
  Page page{key, pointer, std::string(bytes)};
  const Lock lock(mutex_);
  if (const auto old = places_.find({key.id, key.offset}); old != places_.end())
    remove(old->second);
  bytes_ += page.memory_bytes();
  places_[{key.id, key.offset}] = pages_.insert(pages_.end(), std::move(page));
  shrink_to(capacity_bytes_);
}

bool PageCache::search(Key key, const Pointer& pointer,
                       absl::FunctionRef<void(std::string_view)> use) {
  const Lock lock(mutex_);
  const auto place = places_.find({key.id, key.offset});
  if (place == places_.end() || place->second->pointer != pointer) return false;
  ++hits_;
  pages_.splice(pages_.end(), pages_, place->second);
  use(place->second->bytes);
  return true;
}

void PageCache::clear() {
  const Lock lock(mutex_);
  shrink_to(0);
}

void PageCache::remove(Pages::iterator page) {
  bytes_ -= page->memory_bytes();
  places_.erase({page->key.id, page->key.offset});
  pages_.erase(page);
}

void PageCache::shrink_to(uint64_t bytes) {
  while (bytes_ > bytes) remove(pages_.begin());
}

void PageCache::report(Stats& stats) {
  const Lock lock(mutex_);
  stats["cache.page_bytes"] = bytes_;
  stats["cache.page_hits"] = hits_;
}

}  // namespace bigdir
