#include "fs/proxy/proxy_filesystem.h"

#include <fmt/core.h>

#include "base/log.h"

namespace bigdir::proxy {
namespace {

constexpr uint64_t kMinMemoryBytes = 256 * kKiB;
constexpr Duration kMaxDuration = std::chrono::hours(24 * 365);

Status check_options(const ProxyOptions& options) {
  if (options.threads < 1 || options.threads > ProxyOptions::kMaxThreads) {
    return Error(EINVAL, fmt::format("threads= must be from 1 to {}", ProxyOptions::kMaxThreads));
  }
  if (options.memory_bytes < kMinMemoryBytes) {
    return Error(EINVAL, fmt::format("memory= must be at least {}K", kMinMemoryBytes / kKiB));
  }
  if (options.stale < Duration::zero() || options.stale > kMaxDuration) {
    return Error(EINVAL, "stale= must be from 0 seconds to a year");
  }
  if (options.timeout <= Duration::zero() || options.timeout > kMaxDuration) {
    return Error(EINVAL, "timeout= must be more than 0 seconds, and at most a year");
  }
  return {};
}

void report_hit_rate(Stats& stats, const std::string& group, const HitRate& rate) {
  stats[group + ".hits"] = rate.hits;
  stats[group + ".misses"] = rate.misses;
  stats[group + ".hit_percent"] = 100 * rate.hits / std::max<uint64_t>(1, rate.hits + rate.misses);
}

}  // namespace

Result<std::unique_ptr<ProxyFilesystem>> ProxyFilesystem::connect(const std::string& directory,
                                                                  const ProxyOptions& options,
                                                                  SourceHook& hook,
                                                                  Environment& environment) {
  TRY(check_options(options));
  auto proxy =
      std::make_unique<ProxyState>(options, TRY(SourceFs::connect(directory, hook)), environment);
  const Result<SourceAttr> root = proxy->source->stat({});
  if (!root.ok()) return root.error().within(directory);
  {
    const Lock lock(proxy->mutex);
    proxy->cache.store_attributes(proxy->cache.inodes.root(), *root, {});
  }
  return std::unique_ptr<ProxyFilesystem>(new ProxyFilesystem(std::move(proxy)));
}

ProxyFilesystem::~ProxyFilesystem() {
  // Leak the state if a thread is stuck in the source, since that may still return and use it.
  if (!proxy_->stop()) (void)proxy_.release();
}

Traits ProxyFilesystem::traits() const {
  return {.read_only = proxy_->options.read_only,
          .xattrs = proxy_->options.xattrs,
          .cache_policy = CachePolicy::kCloseToOpen,
          .opens_files = true,
          .checks_permissions = true,
          .generation = proxy_->generation};
}

void ProxyFilesystem::forget(Ino ino, uint64_t lookup_count) { proxy_->release(ino, lookup_count); }

Status ProxyFilesystem::unlink(const Caller& /*caller*/, Ino dir, std::string_view name) {
  return remove_name(dir, name, false);
}

Status ProxyFilesystem::rmdir(const Caller& /*caller*/, Ino dir, std::string_view name) {
  return remove_name(dir, name, true);
}

Result<size_t> ProxyFilesystem::read(Ino ino, uint64_t offset, std::span<char> into) {
  return TRY(open({}, ino, O_RDONLY))->read(offset, into);
}

Result<size_t> ProxyFilesystem::write(const Caller& /*caller*/, Ino ino, uint64_t offset,
                                      std::string_view bytes, WriteMode mode) {
  if (mode == WriteMode::kUnlessSetId) return Error(EPERM);  // Only the source knows.
  const std::unique_ptr<OpenFile> file = TRY(open({}, ino, O_WRONLY));
  const size_t written = TRY(file->write(offset, bytes));
  TRY(file->flush({}));
  return written;
}

Result<uint64_t> ProxyFilesystem::copy_range(const Caller& /*caller*/, Ino from, Ino to,
                                             const CopyRange& range) {
  const std::unique_ptr<OpenFile> target = TRY(open({}, to, O_WRONLY));
  const uint64_t copied = TRY(TRY(open({}, from, O_RDONLY))->copy_range(*target, range));
  TRY(target->flush({}));
  return copied;
}

Status ProxyFilesystem::fallocate(const Caller& /*caller*/, Ino ino, int mode, uint64_t offset,
                                  uint64_t length) {
  return TRY(open({}, ino, O_WRONLY))->fallocate(mode, offset, length);
}

Result<uint64_t> ProxyFilesystem::seek(Ino ino, uint64_t offset, Seek what) {
  return TRY(open({}, ino, O_RDONLY))->seek(offset, what);
}

Status ProxyFilesystem::sync(Ino ino) {
  Result<std::unique_ptr<OpenFile>> file = open({}, ino, O_RDONLY);
  if (file.code() == EISDIR) return TRY(open_dir({}, ino))->sync();
  return TRY(std::move(file))->sync(false);
}

Result<Usage> ProxyFilesystem::usage() {
  return proxy_->execute(
      {}, [&proxy = *proxy_](Request& /*request*/) { return proxy.source->usage(); });
}

void ProxyFilesystem::report(Stats& stats) {
  ProxyState& proxy = *proxy_;
  const Lock lock(proxy.mutex);
  report_hit_rate(stats, "attributes", proxy.counters.attributes);
  report_hit_rate(stats, "listings", proxy.counters.listings);
  report_hit_rate(stats, "contents", proxy.counters.contents);
  report_hit_rate(stats, "xattrs", proxy.counters.xattrs);
  stats["guesses.made"] = proxy.counters.prefetches;
  stats["guesses.used"] = proxy.counters.prefetches_used;
  stats["source.requests"] = proxy.source->requests();
  stats["source.timeouts"] = proxy.counters.timeouts;
  stats["cache.bytes"] = proxy.cache.inodes.bytes();
  stats["cache.limit_bytes"] = proxy.options.memory_bytes;
  stats["cache.inodes"] = proxy.cache.inodes.size();
  stats["cache.evictions"] = proxy.cache.inodes.evictions();
}

// Every change has been answered by the source already, or has failed, so nothing is left to write.
Status ProxyFilesystem::close() {
  if (!proxy_->stop()) log_line("the source has left some requests unanswered");
  return {};
}

void ProxyFilesystem::subscribe(ChangeSubscriber* subscriber) {
  proxy_->changes.subscribe(subscriber);
}

}  // namespace bigdir::proxy
