#include "client/lib/locator_cache.h"

#include "base/environment.h"
#include "base/hash.h"

namespace bigdir {
namespace {

// At the worst, which is while the table doubles.
constexpr uint64_t kBytesPerEntry = 170;

}  // namespace

LocatorCache::LocatorCache(uint64_t budget_bytes)
    : keys_(Environment::system().random(), Environment::system().random()),
      capacity_(budget_bytes / kBytesPerEntry) {}

LocatorCache::Id LocatorCache::id_of(std::string_view path) const {
  return {keyed_hash(path, keys_.first), keyed_hash(path, keys_.second)};
}

void LocatorCache::find(std::span<const Id> ids, std::span<std::optional<Locator>> found) {
  const SharedLock lock(mutex_);
  for (const Id& id : ids) locators_.prefetch(id);
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto known = locators_.find(ids[i]);
    found[i] = known == locators_.end() ? std::nullopt : std::optional(known->second);
  }
}

void LocatorCache::add(Id id, const Locator& locator) {
  if (is_full_) return;
  const Lock lock(mutex_);
  if (locators_.size() < capacity_) locators_.try_emplace(id, locator);
  is_full_ = locators_.size() >= capacity_;
}

void LocatorCache::clear() {
  const Lock lock(mutex_);
  locators_.clear();
  is_full_ = false;
}

}  // namespace bigdir
