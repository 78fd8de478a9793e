#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "fs/local_filesystem.h"

namespace bigdir {

// How to treat a symbolic link at the end of a path.
enum class LastLink : uint8_t {
  kFollow,
  kKeep,  // Unless a slash follows it, as in lstat(2).
  kName,  // Always kept, as in unlink(2).
};

// How to treat ".." at the root, and an absolute symbolic link.
enum class Escape : uint8_t { kStayAtRoot, kRefuse };

// Where a path leads.
struct Located {
  Ino dir = kNoIno;
  std::string name;          // Empty if the path is the root, or ends in "." or "..".
  std::optional<Attr> attr;  // Nothing if only the last name is missing.
  bool ends_in_slash = false;
};

// "a/b/c" as "a/b/" and "c".
std::pair<std::string_view, std::string_view> split_last_name(std::string_view path);

// Retries `work` once after kNoInode or kStale, which a concurrent change can cause.
template <class Work>
auto retry_stale(Work work) {
  auto result = work();
  if (result.is(Error::kNoInode, Error::kStale)) [[unlikely]]
    result = work();
  return result;
}

// The same for work that resolves a path. A removed inode then gives ENOENT.
template <class Work>
auto by_path(Work work) {
  auto result = retry_stale(work);
  if (result.is(Error::kNoInode)) result = Error(ENOENT);
  return result;
}

// Resolves paths from a root, as the kernel would. Any thread may call.
class Paths {
 public:
  using MakeDirectory = absl::FunctionRef<Result<Attr>(const Destination&)>;

  // With Escape::kRefuse, a path that leaves `root` gives EXDEV.
  Paths(LocalFilesystem& fs, Ino root, const Caller& caller, Escape escape)
      : fs_(fs), root_(root), caller_(caller.counting_lookups(false)), escape_(escape) {}

  LocalFilesystem& fs() const { return fs_; }
  Ino root() const { return root_; }
  // It takes no lookup counts.
  const Caller& caller() const { return caller_; }

  Result<Located> locate(std::string_view path, LastLink last_link) const;
  // The same, for something that must exist.
  Result<Located> find(std::string_view path, LastLink last_link) const;
  Result<Attr> directory(std::string_view path) const;
  // The same, with each missing directory made on the way.
  Result<Attr> make_directories(std::string_view path, MakeDirectory make) const;

 private:
  Result<Located> resolve(std::string_view path, LastLink last_link,
                          const MakeDirectory* make) const;
  Status check_escape() const;

  LocalFilesystem& fs_;
  const Ino root_;
  const Caller caller_;
  const Escape escape_;
};

// A lookup that calls `make` if the name is missing. Another caller may make it first.
Result<Attr> lookup_or_make(Filesystem& fs, const Caller& caller, Ino dir, std::string_view name,
                            Paths::MakeDirectory make);

}  // namespace bigdir
