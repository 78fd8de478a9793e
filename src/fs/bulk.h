#pragma once

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fs/filesystem.h"

namespace bigdir {

// Whose permissions apply, where no kernel has checked them. The default is root's.
struct Credentials {
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;
  // An owner could change the mode, and change it back.
  bool overrides_own_modes = false;

  bool is_root() const { return uid == 0; }
  bool owns(const Attr& attr) const { return is_root() || uid == attr.uid; }
  bool in_group(uint32_t group) const {
    return group == gid || std::ranges::find(groups, group) != groups.end();
  }
};

// The most contents that are read or written in one step with the rest of a file.
inline constexpr uint64_t kSmallFileBytes = 128 * kKiB;

struct FileTimes {
  Time atime;
  Time mtime;
};

struct Xattr {
  std::string name;
  std::string value;
};

struct NewFile {
  Caller owner;
  NewInode what;
  std::string_view contents;  // At most kSmallFileBytes.
  // Set for a copy of another file, which takes neither group nor ACL from its directory.
  std::optional<FileTimes> original;
};

struct Destination {
  Ino dir = kNoIno;
  std::string_view name;
  bool replaces = false;  // Anything but a directory, which gives EISDIR. Otherwise EEXIST.
  bool keeps_directory_mtime = false;
};

struct Placed {
  Ino ino = kNoIno;
  Ino replaced = kNoIno;
};

struct FileRead {
  Ino ino = kNoIno;       // The file, or its directory if there is a name.
  std::string_view name;  // Not "." or "..".
  bool wants_locator = false;

  Status outcome;
  Attr attr;
  std::optional<std::string_view> contents;  // Of a regular file of at most kSmallFileBytes.
  std::optional<Locator> locator;            // If it is wanted, and the store can give one.
};

// Follows a removal.
class RemovalObserver {
 public:
  // Whether what has the name now is meant. If not, the result is ENOENT. This alone is asked
  // inside a step.
  virtual bool means(const Attr& /*attr*/) { return true; }
  // Asked now and then until the name is gone. An error ends the removal with nothing changed.
  virtual Status check_wanted() = 0;
  // An inode that lost a name, and may still be known by another or be open.
  virtual void unlinked(Ino ino) = 0;

 protected:
  ~RemovalObserver() = default;
};

enum class Reach : uint8_t { kOne, kTree };
enum class Freed : uint8_t { kNow, kLater };

// What callers that do not come through the kernel need beyond a Filesystem: permission checks, and
// whole files and trees in one step. Any thread may call. Only `draft` holds what it returns.
class Bulk {
 public:
  // `mask` is that of access(2).
  virtual Status check_access(const Credentials& who, Ino ino, int mask) = 0;
  virtual Result<Attr> peek(const Credentials& who, Ino dir, std::string_view name) = 0;
  virtual Result<uint64_t> count_entries(Ino dir) = 0;
  // Fills in each of `reads`. Their contents point into `buffer`. Neighbours share requests.
  virtual void read_files(std::span<FileRead> reads, std::string& buffer) = 0;
  // `into` has the size of the file.
  virtual Status read_located(const Locator& locator, std::span<char> into) = 0;

  // All the extended attributes of a file in one step, in order of name. No permissions apply.
  virtual Result<std::vector<Xattr>> get_xattrs(Ino ino) = 0;
  // Sets many in one step, and keeps the others. Returns the outcome of each.
  virtual Result<std::vector<Status>> set_xattrs(Ino ino, std::span<const Xattr> xattrs) = 0;

  // Makes a file of any type, which appears whole or not at all.
  virtual Result<Placed> put(const Credentials& who, const Destination& to,
                             const NewFile& file) = 0;
  // Makes a held file that has no name yet, as O_TMPFILE does.
  virtual Result<Ino> draft(const Credentials& who, Ino dir, const NewFile& file) = 0;
  virtual Result<Placed> publish(const Credentials& who, const Destination& to, Ino draft) = 0;
  // Makes a hard link to a file that `who` owns.
  virtual Result<Placed> add_name(const Credentials& who, const Destination& to, Ino file) = 0;

  // Removes a file, an empty directory, or with kTree a directory and all below it. A tree goes at
  // once or not at all, in a time that depends on its directories. Its space is freed in the
  // background, also after a crash.
  virtual Result<Freed> remove(const Credentials& who, Ino dir, std::string_view name, Reach reach,
                               RemovalObserver& observer) = 0;
  // Frees removed trees now. An error from `on_progress` stops it.
  virtual Status reclaim(absl::FunctionRef<Status(uint64_t files)> on_progress) = 0;

 protected:
  ~Bulk() = default;
};

}  // namespace bigdir
