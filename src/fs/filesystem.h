#pragma once

#include <absl/functional/function_ref.h>
#include <fcntl.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/stats.h"
#include "fs/caller.h"
#include "fs/change_event.h"
#include "fs/open_file.h"
#include "fs/types.h"

namespace bigdir {

// The most contents that are read or written in one transaction with the rest of a file.
inline constexpr uint64_t kSmallFileBytes = 128 * kKiB;

// What a copy keeps of the file that it copies.
struct Original {
  uint32_t uid = 0;
  uint32_t gid = 0;
  Time atime;
  Time mtime;
};

struct NewInode {
  uint32_t mode = 0;  // Type and permissions, before the umask.
  uint64_t device = 0;
  std::string_view symlink_target;

  // For a LocalFilesystem only. The file appears whole or not at all.
  std::string_view contents;         // At most kSmallFileBytes.
  std::optional<Original> original;  // A copy takes no group, ACL or umask from where it is made.
};

// The name that a file is to get.
struct Destination {
  Ino dir = kNoIno;
  std::string_view name;

  // For a LocalFilesystem only.
  bool replaces = false;  // Anything but a directory, which gives EISDIR. Otherwise EEXIST.
  bool keeps_directory_mtime = false;  // If the caller owns the directory.
};

// As a value in AttrChange: the time of the change.
inline constexpr Time kTimeNow{0, UTIME_NOW};

struct AttrChange {
  std::optional<uint32_t> mode;
  std::optional<uint32_t> uid;
  std::optional<uint32_t> gid;
  std::optional<uint64_t> size;
  std::optional<Time> atime;
  std::optional<Time> mtime;
  std::optional<Time> ctime;
  bool is_ftruncate = false;  // The file is open for writing, so its mode no longer matters.
};

enum class RenameMode : uint8_t { kReplace, kNoReplace, kExchange };

struct Rename {
  Ino from_dir = kNoIno;
  std::string_view from_name;
  Ino to_dir = kNoIno;
  std::string_view to_name;
  RenameMode mode = RenameMode::kReplace;
  // Leaves a character device 0:0 of the caller's under the old name. Not with kExchange.
  bool whiteout = false;
};

enum class WriteMode : uint8_t {
  kPlain,
  kKeepMtime,  // For pages that the kernel has cached, and whose mtime it sets separately.
  // EPERM, and no change, if the file may have set-id bits. It saves a checked caller a get_attr.
  kUnlessSetId,
};

enum class XattrMode : uint8_t { kSet, kCreate, kReplace };

enum class Detail : uint8_t {
  kNames,
  kAttributes,
  kLookups,  // Attributes, and each entry that is taken with them counts as a lookup.
};

// Valid only during the call that receives it.
struct ListedEntry {
  std::string_view name;
  Position position;
  Ino ino;  // As Attr::shown_ino.
  FileType type;
  const Attr* attr;  // Null for kNames, for "." and "..", and where attributes cannot be had.
};

// Returns false if it is full: the entry is then not taken. It must not call the filesystem.
using EntrySink = absl::FunctionRef<bool(const ListedEntry&)>;

// An open directory, which keeps the listing contract of docs/internals/architecture.md. One thread
// at a time.
class Listing {
 public:
  virtual ~Listing() = default;

  // Offers the entries beyond `after` in order, "." and ".." first, until the sink is full or the
  // listing ends. It may stop sooner, but offers none only at the end. kListingStart rewinds.
  virtual Status read(Position after, Detail detail, EntrySink sink) = 0;
  virtual Status sync() = 0;
};

struct CreatedFile {
  Attr attr;
  std::unique_ptr<OpenFile> file;
};

// How long the kernel may cache replies. Only the first allows it to keep a failed lookup.
enum class CachePolicy : uint8_t {
  kUntilInvalidated,  // Every change is made here, and a ChangeEvent reports it.
  kRevalidate,        // It follows a writer elsewhere. Replies last for `Attr::lifetime`.
  kCloseToOpen,       // Others change the files too. Likewise, and each open decides about pages.
};

// What the FUSE adapter or a library must know to present a filesystem.
struct Traits {
  bool read_only = false;
  bool xattrs = false;
  CachePolicy cache_policy = CachePolicy::kUntilInvalidated;
  bool opens_files = false;         // Data and locks go through the OpenFile that `open` gives.
  bool checks_permissions = false;  // By the server's identity, so the kernel must not.
  // With an inode's number it makes a file handle. It differs between any two filesystems, or two
  // openings of one, that may use one number for different files.
  uint32_t generation = 0;
};

// Operations on inodes, with the results and errors of the system calls that they serve.
// Any thread may call; whatever may wait does so inside a BlockingScope.
//
// Each inode returned by a lookup, make, create, link or a kLookups listing gains a *lookup count*,
// unless the caller declines it. An inode stays usable, even without a name, until `forget` has
// brought its count to zero.
//
// A LocalFilesystem applies Linux's rules on permissions and set-id bits to a caller that has not
// been checked. A proxy leaves both to its source, serves only the kernel, and takes nothing but
// the umask from a caller. There an inode without a name stays usable only while it is open.
class Filesystem {
 public:
  virtual ~Filesystem() = default;

  virtual Traits traits() const = 0;

  // `name` may be "." or "..".
  virtual Result<Attr> lookup(const Caller& caller, Ino dir, std::string_view name) = 0;
  // After a lookup that met damage: the file's number and type, which are enough to unlink it. Any
  // other use of it fails.
  virtual Result<Attr> lookup_damaged(const Caller& /*caller*/, Ino /*dir*/,
                                      std::string_view /*name*/) {
    return Error(EIO);
  }
  // For the kernel's file handles, so `ino` may be any number. ESTALE unless it still has a name.
  virtual Result<Attr> lookup_number(Ino ino) = 0;
  virtual void forget(Ino ino, uint64_t lookups) = 0;

  virtual Result<Attr> get_attr(Ino ino) = 0;
  // A change that sets nothing is chown(-1, -1).
  virtual Result<Attr> set_attr(const Caller& caller, Ino ino, const AttrChange& change) = 0;
  // `mask` is that of access(2).
  virtual Status access(const Caller& caller, Ino ino, int mask) = 0;

  // mknod(2), mkdir(2) or symlink(2).
  virtual Result<Attr> make(const Caller& caller, const Destination& to, const NewInode& what) = 0;
  // open(2) with O_CREAT, or with O_TMPFILE, which uses no name: `link` can give the file its
  // first. It always raises the lookup count. A LocalFilesystem gives EEXIST if the name is taken.
  virtual Result<CreatedFile> create(const Caller& caller, const Destination& to,
                                     const NewInode& what, int flags) = 0;
  virtual Result<Attr> link(const Caller& caller, Ino ino, const Destination& to) = 0;
  virtual Status unlink(const Caller& caller, Ino dir, std::string_view name) = 0;
  virtual Status rmdir(const Caller& caller, Ino dir, std::string_view name) = 0;
  virtual Status rename(const Caller& caller, const Rename& rename) = 0;
  virtual Result<std::string> read_link(Ino ino) = 0;
  // A caller who may read the directory but not search it is given no attributes.
  virtual Result<std::unique_ptr<Listing>> open_dir(const Caller& caller, Ino dir) = 0;

  // `flags` are those of open(2). Permission to read and write is checked here, and not below.
  // Only a proxy gives an OpenFile, or ESTALE if the name must be looked up again.
  virtual Result<std::unique_ptr<OpenFile>> open(const Caller& caller, Ino ino, int flags) = 0;
  virtual Result<size_t> read(Ino ino, uint64_t offset, std::span<char> into) = 0;
  virtual Result<size_t> write(const Caller& caller, Ino ino, uint64_t offset,
                               std::string_view bytes, WriteMode mode = WriteMode::kPlain) = 0;
  // copy_file_range(2). It keeps holes, and stops short rather than take long. It gives 0 only at
  // the end of `from`.
  virtual Result<uint64_t> copy_range(const Caller& caller, Ino from, Ino to,
                                      const CopyRange& range) = 0;
  // `mode` is that of fallocate(2).
  virtual Status fallocate(const Caller& caller, Ino ino, int mode, uint64_t offset,
                           uint64_t length) = 0;
  virtual Result<uint64_t> seek(Ino ino, uint64_t offset, Seek what) = 0;
  virtual Status sync(Ino ino) = 0;

  virtual Result<std::string> get_xattr(const Caller& caller, Ino ino, std::string_view name) = 0;
  virtual Result<std::vector<std::string>> list_xattrs(const Caller& caller, Ino ino) = 0;
  virtual Status set_xattr(const Caller& caller, Ino ino, std::string_view name,
                           std::string_view value, XattrMode mode) = 0;
  virtual Status remove_xattr(const Caller& caller, Ino ino, std::string_view name) = 0;

  // As ChangeFeed::subscribe.
  virtual void subscribe(ChangeSubscriber* subscriber) = 0;
  // Drops all that a proxy and its subscriber have cached at and below `path`. The path starts at
  // the root, for which it is empty, and need not exist.
  virtual void drop_cached(std::string_view /*path*/) {}

  virtual Result<Usage> usage() = 0;
  // The same, within the quotas that apply there.
  virtual Result<Usage> usage_at(Ino /*ino*/) { return usage(); }
  virtual void report(Stats& stats) = 0;
  // The last call. Drops every lookup count, makes everything durable and releases the source. For
  // a proxy it returns in bounded time even if the source hangs.
  virtual Status close() = 0;
};

}  // namespace bigdir
