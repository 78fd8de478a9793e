#include "fs/source/volumes.h"

#include <fmt/core.h>

#include <filesystem>

#include "base/hash.h"
#include "base/machine.h"
#include "base/size.h"
#include "engine/backend/cache/caching_backend.h"
#include "engine/backend/file/file_backend.h"
#include "engine/backend/fixed_state_backend.h"
#include "engine/backend/s3/bucket_backend.h"
#include "engine/displacement.h"
#include "engine/encryption.h"
#include "fs/source/keys.h"
#include "fs/source/site.h"

namespace bigdir {
namespace {

// Otherwise the volume would silently lower it.
Status check_share(std::string_view name, std::optional<uint64_t> bytes, uint64_t most_bytes) {
  if (bytes.value_or(0) <= most_bytes) return {};
  return Error(
      EINVAL,
      fmt::format("option '{}' is a share of 'memory', and can be at most {} unless that is raised",
                  name, format_size(most_bytes)));
}

Status check_options(const Source& source, const SourceOptions& options) {
  if (source.kind != SourceKind::kVolume) {
    return Error(EINVAL,
                 fmt::format("{}: not a volume, but {}", source.name,
                             source.kind == SourceKind::kMemory ? "memory" : "a directory"));
  }
  if (options.cache_bytes && options.cache.empty())
    return Error(EINVAL, "option 'cache_size' needs 'cache', which names the directory");
  if (!source.in_bucket()) return {};
  if (options.memory_bytes.value_or(UINT64_MAX) < 2 * kMinMemoryBytes) {
    return Error(EINVAL, "option 'memory' must be at least " + format_size(2 * kMinMemoryBytes) +
                             " for a bucket");
  }
  return {};
}

// The verbs take s3://BUCKET/VOLUME:/PATH for a path in a volume, so no new volume has such a name.
Status check_not_a_place(const Source& source) {
  const size_t colon = (source.location + "/").find(":/", s3::kScheme.size());
  if (colon == std::string::npos) return {};
  return Error(EINVAL,
               fmt::format("{}: this is a path in a volume, and the volume itself is needed: {}",
                           source.name, source.location.substr(0, colon)));
}

uint64_t bucket_share(const SourceOptions& options) {
  return memory_budget(options, usable_memory_bytes()) / 4;
}

// Of one try to become the writer.
Duration patience(const SourceOptions& options) {
  return std::min(options.wait.value_or(kNoticeTime), kNoticeTime);
}

BucketOptions bucket_options(const SourceOptions& options) {
  const BucketOptions defaults;
  return {.memory_bytes = bucket_share(options),
          .timeout = options.timeout.value_or(defaults.timeout),
          .lease = options.lease.value_or(defaults.lease),
          .patience = patience(options),
          .grace = options.grace.value_or(defaults.grace)};
}

// Copies share a UUID, and the same serials once they diverge, so the place counts too.
CacheOptions cache_options(const Source& source, const SourceOptions& options) {
  std::error_code error;
  std::string place = source.in_bucket() ? "" : std::filesystem::canonical(source.location, error);
  if (place.empty()) place = source.location;
  return {options.cache, options.cache_bytes, [place](std::string_view stored) -> uint64_t {
            const Result<Superblock> superblock = decode_superblock(stored);
            return superblock.ok() ? keyed_hash(place, superblock->uuid[0]) : 0;
          }};
}

// The superblock inside an envelope is checked when the volume is opened.
Status check_stored_superblock(std::string_view stored) {
  return is_envelope(stored) ? Status() : check_writable_superblock(stored);
}

Result<std::unique_ptr<Backend>> unlock(std::unique_ptr<Backend> stored, const Source& source,
                                        const SourceOptions& options) {
  const std::string superblock = TRY(stored->named(stored->first_superblock()));
  if (!is_envelope(superblock)) {
    if (!expects_encryption(options)) return stored;
    // Otherwise whoever can write the storage could put a volume of their own in its place.
    return Error(EINVAL, source.name + ": it is not encrypted, though that was expected");
  }
  const std::string wrapped = TRY(stored->named(wrapped_key_in(superblock)));
  const VolumeKey key = TRY(find_volume_key(source, options, wrapped));
  return open_encrypted(std::move(stored), key, Environment::system());
}

Result<std::unique_ptr<Backend>> try_storage(const Source& source, const SourceOptions& options,
                                             OpenMode mode) {
  if (!source.in_bucket()) {
    const FileOptions defaults;
    return open_file_backend(source.location, mode,
                             {.cache = options.mounted ? HostCache::kNoStreams : HostCache::kAll,
                              .timeout = options.timeout.value_or(defaults.timeout),
                              .lease = options.lease.value_or(defaults.lease),
                              .patience = patience(options),
                              .grace = options.grace,
                              .check_superblock = check_stored_superblock});
  }
  Result<std::unique_ptr<Backend>> backend = open_bucket_backend(
      TRY(s3::connect(source.location)), mode, bucket_options(options), Environment::system());
  if (backend.code() == ENOENT) TRY(check_not_a_place(source));
  return backend;
}

Result<std::unique_ptr<Backend>> create_storage(const Source& source,
                                                const SourceOptions& options) {
  if (source.kind == SourceKind::kDirectory) return Error(EEXIST).within(source.name);
  TRY(check_options(source, options));
  if (!source.in_bucket()) return create_file_backend(source.location);
  TRY(check_not_a_place(source));
  return create_bucket_backend(TRY(s3::connect(source.location)), bucket_options(options),
                               Environment::system());
}

}  // namespace

std::unique_ptr<Backend> at_state(std::unique_ptr<Backend> backend, std::string superblock) {
  if (superblock.empty()) return backend;
  return std::make_unique<FixedStateBackend>(std::move(backend), std::move(superblock));
}

Result<std::unique_ptr<Backend>> open_storage(const Source& source, const SourceOptions& options,
                                              OpenMode mode) {
  TRY(check_options(source, options));
  Environment& environment = Environment::system();
  const Duration deadline = environment.uptime() + options.wait.value_or(Duration::zero());
  for (;;) {
    Result<std::unique_ptr<Backend>> backend = try_storage(source, options, mode);
    if (backend.code() != EBUSY || environment.uptime() >= deadline) return backend;
    TRY(pause_for(environment, kInterruptPollGap));
  }
}

Result<std::unique_ptr<Backend>> open_without_parent(const Source& source,
                                                     const SourceOptions& options, OpenMode mode) {
  auto backend = TRY(unlock(TRY(open_storage(source, options, mode)), source, options));
  if (!source.in_bucket())
    backend = TRY(allow_for_displacement(std::move(backend), mode, Environment::system()));
  if (options.cache.empty()) return backend;
  // Up here it can read the UUID, and segments are still as they are stored.
  return with_disk_cache(std::move(backend), cache_options(source, options));
}

Result<std::unique_ptr<Backend>> open_backend(const Source& source, const SourceOptions& options,
                                              OpenMode mode) {
  return add_ancestors(*make_site(options, /*caches=*/true),
                       TRY(open_without_parent(source, options, mode)), site_location(source));
}

Result<std::unique_ptr<Backend>> create_backend(const Source& source,
                                                const SourceOptions& options) {
  auto stored = TRY(create_storage(source, options));
  if (options.cipher == nullptr) return stored;
  return create_encrypted(std::move(stored), options.cipher->key(), Environment::system());
}

Result<VolumeOptions> volume_options(const Source& source, const SourceOptions& options) {
  TRY(check_options(source, options));
  VolumeOptions volume{.read_only = options.read_only,
                       .snapshot = options.snapshot,
                       .follow = options.follow,
                       .cap_bytes = options.size_bytes.value_or(0),
                       .memory_bytes = memory_budget(options, usable_memory_bytes()) -
                                       (source.in_bucket() ? bucket_share(options) : 0),
                       .dirty_bytes = options.dirty_bytes,
                       .dirhash_max_bytes = options.dirhash_max_bytes};
  if (options.dirhash_min_bytes) volume.dirhash_min_bytes = *options.dirhash_min_bytes;
  if (volume.cap_bytes != 0 && volume.cap_bytes < kMinCapBytes) {
    return Error(EINVAL, "the size of a volume must be at least " + format_size(kMinCapBytes));
  }
  TRY(check_share("dirty", volume.dirty_bytes, max_dirty_bytes(volume.memory_bytes)));
  TRY(check_share("dirhash_max", volume.dirhash_max_bytes, max_dirhash_bytes(volume.memory_bytes)));
  return volume;
}

Result<std::unique_ptr<Volume>> open_volume_store(const Source& source,
                                                  const SourceOptions& options) {
  const VolumeOptions wanted = TRY(volume_options(source, options));
  const OpenMode mode = !options.snapshot.empty() ? OpenMode::kSnapshot
                        : options.read_only       ? OpenMode::kRead
                                                  : OpenMode::kWrite;
  return open_volume(at_state(TRY(open_backend(source, options, mode)), options.superblock), wanted,
                     Environment::system());
}

}  // namespace bigdir
