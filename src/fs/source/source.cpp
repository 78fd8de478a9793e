#include "fs/source/source.h"

#include <unistd.h>

#include <filesystem>

#include "base/machine.h"
#include "engine/backend/s3/address.h"
#include "engine/encryption.h"
#include "fs/posix/posix.h"
#include "fs/proxy/proxy.h"
#include "fs/ram/memory_store.h"
#include "fs/source/keys.h"
#include "fs/source/site.h"
#include "fs/source/volumes.h"

namespace bigdir {
namespace {

constexpr std::string_view kMemoryName = "mem:";

Result<std::unique_ptr<LocalFilesystem>> with_posix_rules(std::unique_ptr<Store> store,
                                                          const SourceOptions& options) {
  return open_posix(std::move(store),
                    {.xattrs = options.xattrs, .root_uid = ::geteuid(), .root_gid = ::getegid()},
                    options.file_clock ? Environment::with_file_clock() : Environment::system());
}

Result<std::unique_ptr<LocalFilesystem>> open_memory_source(const SourceOptions& options) {
  const uint64_t size_bytes = options.size_bytes.value_or(usable_memory_bytes() / 2);
  return with_posix_rules(open_memory({.size_bytes = size_bytes}, Environment::system()), options);
}

// The first opening gives a volume its root directory.
Status format_volume(std::unique_ptr<Backend> backend, const NewVolume& what) {
  Environment& environment = Environment::system();
  TRY(create_volume(*backend, what, environment));
  auto volume =
      TRY(open_volume(std::move(backend), {.memory_bytes = kMinMemoryBytes}, environment));
  return TRY(with_posix_rules(std::move(volume), {}))->close();
}

Result<std::unique_ptr<Filesystem>> open_directory_source(const Source& source,
                                                          const SourceOptions& options) {
  const ProxyOptions defaults;
  return open_proxy(source.location, {.stale = options.stale.value_or(defaults.stale),
                                      .timeout = options.timeout.value_or(defaults.timeout),
                                      .memory_bytes = memory_budget(options, usable_memory_bytes()),
                                      .threads = options.threads.value_or(defaults.threads),
                                      .read_ahead = options.read_ahead,
                                      .close_to_open = options.close_to_open,
                                      .read_only = options.read_only,
                                      .xattrs = options.xattrs});
}

}  // namespace

bool Source::in_bucket() const { return location.starts_with(s3::kScheme); }

Result<Source> parse_source(const std::string& text) {
  if (text == kMemoryName) return Source{SourceKind::kMemory, text, text};
  if (text.empty()) return Error(EINVAL, "the source is empty");
  if (text.starts_with(kMemoryName)) {
    return Error(EINVAL, text + ": nothing may follow mem: (for a file, write ./" + text + ")");
  }
  if (text.starts_with(s3::kScheme)) {
    return Source{SourceKind::kVolume, text, TRY(s3::parse_address(text)).text()};
  }
  if (const size_t mark = text.find("://"); mark != std::string::npos && text.find('/') > mark) {
    return Error(ENOTSUP, text + ": unknown kind of source");
  }
  std::error_code error;
  const std::filesystem::path path = std::filesystem::absolute(text, error);
  if (error) return Error(error.value()).within(text);
  const bool is_directory = std::filesystem::is_directory(path, error);
  return Source{is_directory ? SourceKind::kDirectory : SourceKind::kVolume, text, path};
}

Result<bool> source_exists(const Source& source, const SourceOptions& options) {
  if (source.in_bucket()) {
    const Result<std::unique_ptr<Backend>> opened = open_storage(source, options, OpenMode::kRead);
    if (opened.ok() || opened.code() == ENOENT) return opened.ok();
    return opened.error();
  }
  struct stat status{};
  return source.kind != SourceKind::kVolume || ::lstat(source.location.c_str(), &status) == 0 ||
         errno != ENOENT;
}

Status check_source_mountpoint(const Source& source, const std::string& mountpoint) {
  if (source.kind != SourceKind::kDirectory) return {};
  return check_proxy_mountpoint(source.location, mountpoint);
}

Status create_source(const Source& source, const SourceOptions& options) {
  if (source.kind == SourceKind::kMemory)
    return Error(EINVAL, "mem: needs no creating; just mount it");
  std::unique_ptr<Backend> backend = TRY(create_backend(source, options));
  if (backend->cipher() == nullptr && expects_encryption(options)) {
    const VolumeKey key = TRY(make_volume_key(source, options));
    backend = create_encrypted(std::move(backend), key, Environment::system());
  }
  Status formatted = format_volume(
      std::move(backend), {TRY(volume_options(source, options)).cap_bytes, options.compress});
  if (!formatted.ok()) remove_source(source);
  return formatted;
}

void remove_source(const Source& source) {
  if (!source.in_bucket()) ::unlink(source.location.c_str());
}

Result<FilesystemParts> open_source(const Source& source, const SourceOptions& options) {
  const auto local_parts = [](std::unique_ptr<LocalFilesystem> fs, Snapshots* snapshots) {
    LocalFilesystem* local = fs.get();
    return FilesystemParts{std::move(fs), local, snapshots};
  };
  if (source.kind == SourceKind::kDirectory) {
    return FilesystemParts{TRY(open_directory_source(source, options))};
  }
  if (source.kind == SourceKind::kMemory)
    return local_parts(TRY(open_memory_source(options)), nullptr);
  OpenedVolume volume = TRY(open_volume_source(source, options));
  FilesystemParts parts = local_parts(std::move(volume.fs), &volume.snapshots);
  parts.maintenance = &volume.maintenance;
  // A recall waits for lookups, which in a bucket would keep the next commit out of sight too long.
  if (!source.in_bucket()) parts.following = volume.following;
  return parts;
}

Result<OpenedVolume> open_volume_source(const Source& source, const SourceOptions& options) {
  const auto add_rules = [&](std::unique_ptr<Store> store) {
    return with_posix_rules(std::move(store), options);
  };
  if (!options.read_only && options.snapshot.empty())
    return open_for_writing(source, options, add_rules);
  if (options.branch) return Error(EINVAL, "option 'branch' is for writing");
  std::unique_ptr<Volume> store = TRY(open_volume_store(source, options));
  Volume& volume = *store;
  return OpenedVolume{TRY(add_rules(std::move(store))), volume.snapshots(), volume.maintenance(),
                      volume, volume.following()};
}

}  // namespace bigdir
