#include "source/source.h"

#include <unistd.h>

#include <filesystem>

#include "base/machine.h"
#include "memory/memory_store.h"
#include "posix/posix.h"

namespace bigdir {
namespace {

constexpr std::string_view kMemoryName = "mem:";

Result<std::unique_ptr<Filesystem>> with_posix_rules(std::unique_ptr<Store> store,
                                                     const SourceOptions& options) {
  return open_posix(std::move(store),
                    {.xattrs = options.xattrs, .root_uid = ::geteuid(), .root_gid = ::getegid()},
                    Environment::system());
}

Result<std::unique_ptr<Filesystem>> open_memory_source(const SourceOptions& options) {
  const uint64_t size_bytes = options.size_bytes.value_or(usable_memory_bytes() / 2);
  return with_posix_rules(open_memory({.size_bytes = size_bytes}, Environment::system()), options);
}

}  // namespace

Result<Source> parse_source(const std::string& text) {
  if (text == kMemoryName) return Source{SourceKind::kMemory, text, text};
  if (text.empty()) return Error(EINVAL, "the source is empty");
  if (text.starts_with(kMemoryName)) {
    return Error(EINVAL, text + ": nothing may follow mem: (for a file, write ./" + text + ")");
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

bool source_exists(const Source& source) {
  struct stat status{};
  return source.kind != SourceKind::kVolume || ::lstat(source.location.c_str(), &status) == 0 ||
         errno != ENOENT;
}

Status check_source_mountpoint(const Source&, const std::string&) { return {}; }
Status create_source(const Source&, const SourceOptions&) { return Error(ENOTSUP); }

void remove_source(const Source& source) { ::unlink(source.location.c_str()); }

Result<std::unique_ptr<Filesystem>> open_source(const Source& source,
                                                const SourceOptions& options) {
  if (source.kind == SourceKind::kMemory) return open_memory_source(options);
  return Error(ENOTSUP, source.name + ": this kind of source is not built in");
}

}  // namespace bigdir
