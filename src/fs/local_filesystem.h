#pragma once

#include <functional>

#include "fs/filesystem.h"
#include "fs/totals.h"

namespace bigdir {

struct Xattr {
  std::string name;
  std::string value;
};

struct FileRead {
  Ino ino = kNoIno;       // The file, or its directory if there is a name.
  std::string_view name;  // Not "." or "..".
  bool wants_locator = false;

  Status outcome;
  Attr attr;
  // These two are for a regular file of at most kSmallFileBytes that the caller may read.
  std::optional<std::string_view> contents;
  std::optional<Locator> locator;  // If it is wanted, and the store can give one.
};

enum class Reach : uint8_t { kOne, kTree };
enum class Freed : uint8_t { kNow, kLater };

struct RemoveOptions {
  Reach reach = Reach::kOne;
  // Asked, inside the transaction, about what has the name now. False gives ENOENT.
  std::function<bool(const Attr&)> only_if;
  // Asked between the transactions that check a tree. An error ends it with nothing changed.
  std::function<Status()> check_cancelled;
};

// A filesystem that keeps its own inodes, as a volume and mem: do. It can check permissions, and
// work on whole files and trees atomically. Only `look_up_pinned` raises a lookup count.
class LocalFilesystem : public Filesystem {
 public:
  virtual Result<uint64_t> count_entries(const Caller& caller, Ino dir) = 0;
  // Fills in each of `reads`. Their contents point into `buffer`. Adjacent files share one I/O.
  virtual void read_files(const Caller& caller, std::span<FileRead> reads, std::string& buffer) = 0;
  // `into` has the size of the file.
  virtual Status read_located(const Locator& locator, std::span<char> into) = 0;

  // Writes at the end of the file, and returns its new size.
  virtual Result<uint64_t> append(const Caller& caller, Ino ino, std::string_view bytes) = 0;

  // The attributes of a regular file without lookup counts, if writes of `bytes` in all would be
  // accepted now and hardly wait. That stays so until someone else makes a change.
  virtual Result<Attr> check_room(Ino ino, uint64_t bytes) = 0;

  // These two are for an inode that a Client::kBypass caller has pinned. It may have no name.
  virtual Result<Attr> look_up_pinned(Ino ino) = 0;
  virtual void unpin(Ino ino) = 0;

  // All that `list_xattrs` shows, with their values, in order of name.
  virtual Result<std::vector<Xattr>> get_xattrs(const Caller& caller, Ino ino) = 0;
  // Sets many in one transaction, and keeps the others. Returns the outcome of each.
  virtual Result<std::vector<Status>> set_xattrs(const Caller& caller, Ino ino,
                                                 std::span<const Xattr> xattrs) = 0;

  // A directory and all below it, at once. A file with several names counts under one of them.
  // ENODATA if there are no totals, as in a volume of format 1.
  virtual Result<Totals> totals(const Caller& caller, Ino dir) = 0;
  // As du(1) counts: also the files that have only a further name there. Nothing if it takes a
  // walk.
  virtual Result<std::optional<Totals>> disk_usage(const Caller& caller, Ino dir) = 0;
  // A change that leaves no limit deletes the quota.
  virtual Status set_quota(const Caller& caller, Ino dir, const QuotaChange& change) = 0;
  // Those at and below `top`, in order of path.
  virtual Result<std::vector<QuotaReport>> list_quotas(const Caller& caller, Ino top) = 0;

  // Removes a file, an empty directory, or with kTree a directory and all below it. A tree goes
  // atomically, in a time that depends only on its directories. Its space is freed in the
  // background, also after a crash.
  virtual Result<Freed> remove(const Caller& caller, Ino dir, std::string_view name,
                               const RemoveOptions& options) = 0;
  // Frees removed trees now. An error from `on_progress` stops it.
  virtual Status reclaim(absl::FunctionRef<Status(uint64_t files)> on_progress) = 0;
};

}  // namespace bigdir
