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
#include "fs/change_event.h"
#include "fs/open_file.h"
#include "fs/snapshots.h"
#include "fs/types.h"

namespace bigdir {

class Bulk;

// Who makes a new inode. Permissions are not checked at this level: the kernel does that.
struct Caller {
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t umask = 0;
};

struct NewInode {
  uint32_t mode = 0;  // Type and permissions, before the umask.
  uint64_t device = 0;
  std::string_view symlink_target;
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
};

enum class RenameMode : uint8_t { kReplace, kNoReplace, kExchange };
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

// Returns false if it has no room: the entry is then not taken. It must not call the filesystem.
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

// What a front end has kept of a shared filesystem's replies. Any thread may call.
class FrontCache {
 public:
  virtual ~FrontCache() = default;

  // These two take effect before they return. Only the second may wait.
  virtual void drop_attributes(Ino ino) = 0;
  virtual void drop_contents(Ino ino) = 0;  // And attributes.

  // These two only queue the work. The first has the name looked up again at its next use; the
  // second also gives up the holds that came with it.
  virtual void expire_name(Ino dir, std::string_view name) = 0;
  virtual void release_name(Ino dir, std::string_view name) = 0;
};

// What a front end must know to present a filesystem.
struct Traits {
  bool read_only = false;
  bool xattrs = false;
  // Others change the files too, and their owner checks permissions and keeps locks. A front end
  // then uses the last group of Filesystem's calls, keeps no reply beyond its `Attr::lifetime`, and
  // keeps no failed lookup at all.
  bool shared = false;
  // It shows the commits of a writer elsewhere. The same two rules on keeping replies apply.
  bool follows = false;
  // With an inode's number it makes a file handle. It differs between any two filesystems, or two
  // openings of one, that may use one number for different files.
  uint32_t generation = 0;
};

// Operations on inodes, with the results and errors of the system calls that they serve.
// Any thread may call; whatever may wait does so inside a BlockingScope.
//
// Each inode returned by a lookup, make, link, create or a kLookups listing is *held* once more. A
// held inode stays usable, even without a name, until `forget` has released every hold.
//
// Whether a change clears set-id bits depends on who makes it, so the front end clears them, with
// `set_attr`. In a shared filesystem the source does, and the front cache must then be told.
class Filesystem {
 public:
  virtual ~Filesystem() = default;

  virtual Traits traits() const = 0;
  // Null for a shared filesystem.
  virtual Bulk* bulk() { return nullptr; }

  // `name` may be "." or "..".
  virtual Result<Attr> lookup(Ino dir, std::string_view name) = 0;
  // For a file handle, so `ino` may be any number. ESTALE unless that inode still has a name.
  virtual Result<Attr> lookup_number(Ino /*ino*/) { return Error(Error::kStale); }
  // After a lookup that met damage: holds the file, of which only the number and type are known.
  // That is enough for the kernel to unlink it. Any other use fails.
  virtual Result<Attr> stand_in(Ino /*dir*/, std::string_view /*name*/) { return Error(EIO); }
  virtual void forget(Ino ino, uint64_t holds) = 0;
  virtual Result<Attr> get_attr(Ino ino) = 0;
  virtual Result<Attr> set_attr(Ino ino, const AttrChange& change) = 0;

  virtual Result<Attr> make(const Caller& caller, Ino dir, std::string_view name,
                            const NewInode& what) = 0;
  // open(2) with O_TMPFILE: a regular file without links, which `link` can give its first name.
  // Only a shared filesystem uses `flags`, and gives an open file.
  virtual Result<CreatedFile> create_unnamed(const Caller& /*caller*/, Ino /*dir*/,
                                             uint32_t /*mode*/, int /*flags*/) {
    return Error(EOPNOTSUPP);
  }
  virtual Result<Attr> link(Ino ino, Ino dir, std::string_view name) = 0;
  virtual Status unlink(Ino dir, std::string_view name) = 0;
  virtual Status rmdir(Ino dir, std::string_view name) = 0;
  virtual Status rename(Ino from_dir, std::string_view from_name, Ino to_dir,
                        std::string_view to_name, RenameMode mode) = 0;
  // In the same step, leaves a character device 0:0 of the caller's under the old name. `mode` is
  // not kExchange.
  virtual Status rename_with_whiteout(const Caller& /*caller*/, Ino /*from_dir*/,
                                      std::string_view /*from_name*/, Ino /*to_dir*/,
                                      std::string_view /*to_name*/, RenameMode /*mode*/) {
    return Error(EINVAL);
  }
  virtual Result<std::string> read_link(Ino ino) = 0;
  virtual Result<std::unique_ptr<Listing>> open_dir(Ino dir) = 0;

  virtual Result<size_t> read(Ino ino, uint64_t offset, std::span<char> into) = 0;
  virtual Result<size_t> write(Ino ino, uint64_t offset, std::string_view bytes) = 0;
  // For a front end that has gathered the bytes, and sets the time of their writing by itself.
  virtual Result<size_t> write_keeping_mtime(Ino ino, uint64_t offset, std::string_view bytes) {
    return write(ino, offset, bytes);
  }
  // EPERM, and no change, if the file may have set-id bits. It spares a front end from asking
  // first.
  virtual Result<size_t> write_unless_set_id(Ino /*ino*/, uint64_t /*offset*/,
                                             std::string_view /*bytes*/) {
    return Error(EPERM);
  }
  // copy_file_range(2). It keeps holes, and stops short rather than take long. It gives 0 only at
  // the end of `from`.
  virtual Result<uint64_t> copy_range(Ino /*from*/, Ino /*to*/, const CopyRange& /*range*/) {
    return Error(EOPNOTSUPP);
  }
  // `mode` is that of fallocate(2).
  virtual Status fallocate(Ino ino, int mode, uint64_t offset, uint64_t length) = 0;
  virtual Result<uint64_t> seek(Ino ino, uint64_t offset, Seek what) = 0;
  virtual Status sync(Ino ino) = 0;

  virtual Result<std::string> get_xattr(Ino ino, std::string_view name) = 0;
  virtual Result<std::vector<std::string>> list_xattrs(Ino ino) = 0;
  virtual Status set_xattr(Ino ino, std::string_view name, std::string_view value,
                           XattrMode mode) = 0;
  virtual Status remove_xattr(Ino ino, std::string_view name) = 0;

  // Null unless it is a volume.
  virtual Snapshots* snapshots() { return nullptr; }
  virtual Result<Usage> usage() = 0;
  virtual void report(Stats& stats) = 0;
  // As ChangeFeed::subscribe.
  virtual void subscribe(ChangeSubscriber* /*subscriber*/) {}

  // Releases every hold, makes everything durable and lets go of the source. The last call.
  virtual Status close() = 0;

  // For shared filesystems only. Of these, a held inode without a name stays usable only while it
  // is open, and `close` returns in bounded time even if the source hangs.

  // `flags` are those of open(2). ESTALE: the name leads elsewhere by now, so look it up again.
  virtual Result<std::unique_ptr<OpenFile>> open(Ino /*ino*/, int /*flags*/) {
    return Error(ENOSYS);
  }
  // open(2) with O_CREAT, as one step. The inode is held once more.
  virtual Result<CreatedFile> create(const Caller& /*caller*/, Ino /*dir*/,
                                     std::string_view /*name*/, uint32_t /*mode*/, int /*flags*/) {
    return Error(ENOSYS);
  }
  // `mask` is that of access(2).
  virtual Status access(Ino /*ino*/, int /*mask*/) { return Error(ENOSYS); }
  // Null detaches, and returns once no call to the old one is under way.
  virtual void attach(FrontCache* /*front*/) {}
  // Drops all that is known at and below `path`, here and in the front cache. The path starts at
  // the root, for which it is empty, and need not exist.
  virtual void drop_cached(std::string_view /*path*/) {}
};

}  // namespace bigdir
