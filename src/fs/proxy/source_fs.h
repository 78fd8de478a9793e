#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/unique_fd.h"
#include "fs/filesystem.h"
#include "fs/proxy/file_id.h"
#include "fs/proxy/source_hook.h"

// The system calls on the source directory. Any thread may make them, and any of them may hang, as
// may closing a file. Paths start at the source's root, for which they are empty; no symbolic link
// in them is followed. kStale means that a path no longer leads to the expected inode.

namespace bigdir::proxy {

class SourceFs;

// As an extended attribute's name, this asks for the list of names, each ended by a zero.
inline constexpr std::string_view kXattrNames;

std::string join_path(std::string_view directory, std::string_view name);

class SourceFile {
 public:
  SourceFile(SourceFs& source, std::string path, UniqueFd fd, int flags);

  bool writable() const { return writable_; }
  int descriptor() const { return fd_.get(); }

  FileId id() const;
  // With `revalidate`, they are as new as the open, even where the kernel has older ones.
  Result<SourceAttr> stat(bool revalidate = false);
  // A second description of the same file, with locks of its own.
  Result<std::shared_ptr<SourceFile>> reopen(int flags);
  // Short only at the end of the file.
  Result<std::string> read(uint64_t offset, size_t length);
  // Has the source's client start to read these bytes.
  Status will_need(uint64_t offset, uint64_t length);
  // Without an offset, appends.
  Result<size_t> write(std::optional<uint64_t> offset, std::string_view bytes);
  Result<uint64_t> copy_range(SourceFile& to, const CopyRange& range);
  Status fallocate(int mode, uint64_t offset, uint64_t length);
  Result<uint64_t> seek(uint64_t offset, Seek what);
  Status sync(bool data_only);
  // What close(2) would do and report, leaving the file open.
  Status flush();

  // None of these waits for a lock.
  Result<RangeLock> test_lock(const RangeLock& wanted);
  Status lock_range(const RangeLock& lock);
  Status lock_file(LockType type);

 private:
  friend class SourceDirectory;

  int stop_appending();

  SourceFs& source_;
  const std::string path_;
  const UniqueFd fd_;
  const bool writable_;
  std::atomic<bool> appends_;
};

class SourceDirectory {
 public:
  SourceDirectory(SourceFs& source, std::string path, UniqueFd fd);

  // The next entries, without "." and "..", or none at the end. One thread at a time.
  Result<std::vector<SourceEntry>> read(size_t buffer_bytes);
  Result<SourceAttr> stat(const std::string& name);
  SourceFile& file() { return file_; }

 private:
  SourceFile file_;
  const uint64_t device_;
};

// Where to find an inode or a name. An open descriptor survives renames and unlinks, so a request
// uses one where it can.
struct Location {
  bool has_path() const { return start || !path.starts_with('/'); }

  // Starts with a slash below a directory that has lost its name.
  std::string path;
  std::shared_ptr<SourceFile> file;  // The inode itself.
  // The directory that the first `start_bytes` of the path stand for.
  std::shared_ptr<SourceFile> start;
  size_t start_bytes = 0;
  // What the path must lead to: for a name, its directory.
  std::optional<FileId> inode_id;
  std::optional<FileId> directory_id;
};

class SourceFs {
 public:
  static Result<std::unique_ptr<SourceFs>> connect(const std::string& directory, SourceHook& hook);

  // Switches to a new mount at the source's path, and returns whether it did. It must be of the
  // same type, so that the empty mountpoint never passes for the source.
  bool reconnect();
  // Set before any other call. `observer` runs after each switch.
  void on_reconnect(std::function<void()> observer) { reconnected_ = std::move(observer); }

  // Whether anything was mounted or unmounted since the last call. This one cannot hang.
  bool mounts_changed() const;
  uint64_t requests() const { return requests_; }

  // The attributes that these return have `source_ino` set, and not `ino`. They are those of
  // whatever has the name now.
  Result<SourceAttr> stat(const Location& location);
  Status set_attr(const Location& location, const AttrChange& change);
  Status access(const Location& location, int mask);
  Result<std::string> read_link(const Location& location);

  Status make(const Location& location, const NewInode& what, uint32_t umask);
  Status link(const Location& from, const Location& to);
  Status remove(const Location& location, bool directory);
  Status rename(const Location& from, const Location& to, RenameMode mode, bool whiteout);

  // Opens whatever has the name now. O_TRUNC first checks that this is the expected inode.
  Result<std::shared_ptr<SourceFile>> open(const Location& location, int flags, uint32_t mode = 0,
                                           uint32_t umask = 0);
  Result<std::shared_ptr<SourceFile>> open_unnamed(const Location& directory, int flags,
                                                   uint32_t mode, uint32_t umask);
  Result<std::unique_ptr<SourceDirectory>> open_directory(const Location& location);
  // With O_PATH, which needs no permission and no round trip.
  Result<std::shared_ptr<SourceFile>> open_path(const Location& location);

  Result<std::string> get_xattr(const Location& location, const std::string& name);
  Status set_xattr(const Location& location, const std::string& name, std::string_view value,
                   XattrMode mode);
  Status remove_xattr(const Location& location, const std::string& name);

  Result<Usage> usage();

 private:
  friend class SourceFile;
  friend class SourceDirectory;

  // Each of these returns a negative number and sets errno if it fails.
  using Call = absl::FunctionRef<int64_t()>;
  using NameCall = absl::FunctionRef<int64_t(int directory, const char* name)>;
  using InodeCall = absl::FunctionRef<int64_t(int fd)>;

  SourceFs(std::string directory, SourceHook& hook, UniqueFd root, int64_t type);

  Status send(SourceCall type, std::string_view path, Call call);
  Status send_for_name(SourceCall type, const Location& location, NameCall call);
  Status send_for_inode(SourceCall type, const Location& location, InodeCall call);
  int64_t at_name(const Location& location, NameCall call);
  int64_t at_inode(const Location& location, InodeCall call);
  int64_t at_entry(int directory, const char* name, const Location& location, InodeCall call);
  int64_t stat_at(int directory, const char* name, SourceAttr& attr, int flags = 0);
  bool is_expected(int fd, const std::optional<FileId>& expected);
  std::shared_ptr<const UniqueFd> root() const EXCLUDES(mutex_);

  const std::string directory_;
  const int64_t type_;
  const bool is_mount_root_;
  SourceHook& hook_;
  std::function<void()> reconnected_;
  std::atomic<uint64_t> requests_ = 0;
  FileIds ids_;
  const UniqueFd mount_table_;
  mutable Mutex mutex_;
  std::shared_ptr<const UniqueFd> root_ GUARDED_BY(mutex_);
};

}  // namespace bigdir::proxy
