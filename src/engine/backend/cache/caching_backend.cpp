#include "engine/backend/cache/caching_backend.h"

#include "base/sharded_counter.h"
#include "engine/backend/cache/disk_cache.h"
#include "engine/backend/forwarding_backend.h"
#include "engine/backend/read_hints.h"

namespace bigdir {
namespace {

class CachingBackend final : public ForwardingBackend {
 public:
  CachingBackend(std::unique_ptr<Backend> stored, CacheOptions options)
      : ForwardingBackend(*stored),
        stored_(std::move(stored)),
        identify_(std::move(options.identify)),
        cache_(std::move(options.directory), options.limit_bytes) {}

  Status open() { return cache_.open(); }

  Result<std::string> read_superblock() override {
    std::string superblock = TRY(inner().read_superblock());
    if (volume_ == 0) volume_ = identify_(superblock);
    return superblock;
  }

  Status read(SegmentId segment, uint64_t offset, std::span<char> into) override {
    if (into.empty() || segment.serial == 0) return inner().read(segment, offset, into);
    if (volume_ == 0) TRY(read_superblock());
    const DiskCache::Key key{volume_, segment.serial};
    if (key.volume == 0) return inner().read(segment, offset, into);

    // A fresh read does not look again, since another reader may add the same bad bytes.
    if (FreshReads::is_active()) cache_.remove(key);
    const DiskCache::Range missing = FreshReads::is_active()
                                         ? DiskCache::Range::around(offset, into.size())
                                         : cache_.read(key, offset, into);
    (missing.end == 0 ? hits_ : misses_).tally();
    if (missing.end == 0) return {};
    std::string sectors(missing.end - missing.begin, '\0');
    const Status fetched = inner().read(segment, missing.begin, sectors);
    // What was asked for may be all there.
    if (fetched.is(Error::kDamage)) return inner().read(segment, offset, into);
    TRY(fetched);
    copy_overlap(sectors, missing.begin, into, offset);
    cache_.add(key, missing.begin, sectors);
    return {};
  }

  Status remove(SegmentId segment) override {
    cache_.remove({volume_, segment.serial});
    return inner().remove(segment);
  }

  void report(Stats& stats) override {
    inner().report(stats);
    stats["disk_cache.hits"] = hits_.sum();
    stats["disk_cache.misses"] = misses_.sum();
  }

 private:
  const std::unique_ptr<Backend> stored_;
  const std::function<uint64_t(std::string_view)> identify_;
  DiskCache cache_;
  std::atomic<uint64_t> volume_ = 0;
  ShardedCounter hits_;
  ShardedCounter misses_;
};

}  // namespace

Result<std::unique_ptr<Backend>> with_disk_cache(std::unique_ptr<Backend> stored,
                                                 CacheOptions options) {
  auto backend = std::make_unique<CachingBackend>(std::move(stored), std::move(options));
  TRY(backend->open());
  return backend;
}

}  // namespace bigdir
