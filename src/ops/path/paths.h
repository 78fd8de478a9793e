#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "fs/bulk.h"

namespace bigdir {

// What becomes of a symbolic link at the end of a path.
enum class LastLink : uint8_t {
  kFollow,
  kKeep,  // Unless a slash follows it, as in lstat(2).
  kName,  // Always kept, as in unlink(2).
};

// What becomes of ".." at the root, and of an absolute symbolic link.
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

// Runs `work` again if it gives kNoInode or kStale, since a newer state may do better.
template <class Work>
auto retry_stale(Work work) {
  auto result = work();
  if (result.is(Error::kNoInode, Error::kStale)) [[unlikely]]
    result = work();
  return result;
}

// The same for work that starts from a path, to which a removed inode is a missing file.
template <class Work>
auto by_path(Work work) {
  auto result = retry_stale(work);
  if (result.is(Error::kNoInode)) result = Error(ENOENT);
  return result;
}

// Resolves paths from a root, as the kernel would. It holds no inode. Any thread may call.
class Paths {
 public:
  using MakeDirectory = absl::FunctionRef<Result<Ino>(Ino dir, std::string_view name)>;

  // `fs` must have a Bulk. With Escape::kRefuse, a path that leaves `root` gives EXDEV.
  Paths(Filesystem& fs, Ino root, Credentials who, Escape escape)
      : fs_(fs), root_(root), who_(std::move(who)), escape_(escape) {}

  Filesystem& fs() const { return fs_; }
  Bulk& bulk() const { return *fs_.bulk(); }
  Ino root() const { return root_; }
  const Credentials& who() const { return who_; }

  Result<Located> locate(std::string_view path, LastLink last_link) const;
  // The same, for something that must exist.
  Result<Located> find(std::string_view path, LastLink last_link) const;
  Result<Attr> directory(std::string_view path) const;
  // The same, with each missing directory made on the way.
  Result<Attr> make_directories(std::string_view path, MakeDirectory make) const;

 private:
  Result<Located> resolve(std::string_view path, LastLink last_link,
                          const MakeDirectory* make) const;
  Result<Attr> step(Ino dir, std::string_view name, const MakeDirectory* make) const;
  Status check_escape() const;

  Filesystem& fs_;
  const Ino root_;
  const Credentials who_;
  const Escape escape_;
};

}  // namespace bigdir
