#pragma once

// Reads and writes a bigdir volume directly: no mount, no FUSE, and no system call per file.
//
// Paths are relative to the volume's root, with or without a leading slash, and may hold any byte
// but NUL. Symbolic links are followed as the kernel would, within the volume. Permissions are
// kept but not checked, since whoever can open a volume can read all of it.
//
// Every failure is a std::filesystem::filesystem_error, whose code is the errno that the same
// system call would give. An object that was moved from gives EBADF.

#include <sys/stat.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bigdir {
inline namespace v2 {

enum class Mode : uint8_t {
  kRead,    // Any number of processes at once. It keeps working in a child after fork.
  kWrite,   // One process, beside any readers. A child cannot use it after fork.
  kCreate,  // Like kWrite, and makes an empty volume if there is none.
};

struct Options {
  // For caches and tables. Zero takes what a mount would.
  uint64_t memory_bytes = 0;
  // Of a volume that is made now.
  bool compress = false;
  // How long a call waits for storage that keeps failing. Nothing takes what a mount would.
  std::optional<std::chrono::duration<double>> timeout = std::nullopt;
  // Reads this snapshot, even beside a writer, and not the present state. Only with kRead.
  std::optional<std::string> snapshot = std::nullopt;
  // For new files. Nothing follows the process's, which costs each call some microseconds.
  std::optional<mode_t> umask = std::nullopt;
  // Asked several times a second during a long call, on the calling thread. True ends the call with
  // EINTR; have it read a flag that the handler of SIGINT sets. It must not call this library.
  std::function<bool()> interrupted = nullptr;
  // Opens an encrypted volume, or encrypts one that is made now. "key_file=" below does the same.
  std::optional<std::string> passphrase = std::nullopt;
  // Any other that `bigdir mount -o` takes for a volume, one in each: "cache=/tmp/c", "branch".
  std::vector<std::string> mount_options = {};
};

struct DirEntry {
  std::string name;
  std::filesystem::file_type type = std::filesystem::file_type::none;
  uint64_t inode = 0;
};

struct FileContents {
  std::string_view path;
  std::string_view bytes;
};

enum class Link : bool { kFollow, kNoFollow };

// What is not given stays as it is. A time may be UTIME_NOW.
struct Attributes {
  std::optional<mode_t> mode = std::nullopt;
  std::optional<uid_t> owner = std::nullopt;
  std::optional<gid_t> group = std::nullopt;
  std::optional<timespec> accessed = std::nullopt;
  std::optional<timespec> modified = std::nullopt;
};

// As the options of `bigdir import`.
struct ImportOptions {
  bool update = false;
  bool delete_extra = false;
  bool unpack = true;
  std::vector<std::string> exclude = {};
};

struct SnapshotEntry {
  std::string name;
  std::chrono::system_clock::time_point created;
};

// One line of `bigdir diff`. Paths start with a slash.
struct Difference {
  enum class Kind : char { kAdded = '+', kRemoved = '-', kModified = 'M', kRenamed = 'R' };

  Kind kind;
  std::filesystem::file_type type;
  std::string path;
  std::string new_path;  // If it was renamed.
};

// Whose version a merge takes, where both have changed a path.
enum class Winner : uint8_t { kNeither, kClone, kVolume };

struct MergeResult {
  bool is_applied = false;  // If not, there are conflicts, and nothing has changed.
  uint64_t changes = 0;
  uint64_t conflict_count = 0;
  std::vector<std::string> conflicts;  // The first thousand or so. They start with a slash.
};

// One pass over a directory, in constant memory and without "." and "..". A name that exists all
// the while comes exactly once; one added after the first was read does not. One thread at a time.
class Directory {
 public:
  class iterator {
   public:
    using value_type = DirEntry;
    using difference_type = std::ptrdiff_t;

    const DirEntry& operator*() const { return *entry_; }
    const DirEntry* operator->() const { return entry_; }
    iterator& operator++() { return *this = iterator(*directory_); }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return entry_ == nullptr; }

   private:
    friend Directory;
    explicit iterator(Directory& directory) : directory_(&directory), entry_(directory.next()) {}

    Directory* directory_;
    const DirEntry* entry_;
  };

  Directory(Directory&&) noexcept;
  Directory& operator=(Directory&&) noexcept;
  ~Directory();

  // Valid until the next call. Null at the end.
  const DirEntry* next();
  iterator begin() { return iterator(*this); }
  std::default_sentinel_t end() const { return {}; }

 private:
  friend class Volume;
  struct State;
  explicit Directory(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// An open regular file. It stays usable after its last name is removed. Any thread may call.
class File {
 public:
  File(File&&) noexcept;
  File& operator=(File&&) noexcept;
  ~File();

  // Fills `into`, unless the file ends first. Returns how much was read.
  size_t read(uint64_t offset, std::span<char> into) const;
  void write(uint64_t offset, std::string_view bytes);
  // Writes at the end, without mixing with other appends. Returns the new end.
  uint64_t append(std::string_view bytes);
  void truncate(uint64_t size);
  struct stat stat() const;

 private:
  friend class Volume;
  struct State;
  explicit File(std::unique_ptr<State> state);
  State& state() const;

  std::unique_ptr<State> state_;
};

// Any thread may call. Copies share one opening of the volume, which closes with the last of them
// and of its files and directories, or else at `exit`. If that cannot store the last changes, it
// says so on standard error, and the process will exit with EX_IOERR in place of 0.
//
// After a crash a volume shows its changes up to some point, in order, with all that came before
// the last `sync`.
class Volume {
 public:
  // `location` is a file, or s3://BUCKET/PREFIX. EBUSY if another process is in the way.
  explicit Volume(const std::string& location, Mode mode = Mode::kRead,
                  const Options& options = {});

  // These three are the verbs `clone`, `merge` and `clone --release`, and work beside the writer of
  // `volume`. The mount option "branch" clones at the opening, and merges at `close`.
  //
  // From `options.snapshot`, or else from the present.
  static void clone(const std::string& volume, const std::string& clone,
                    const Options& options = {});
  [[nodiscard]] static MergeResult merge(const std::string& clone, const std::string& volume,
                                         Winner winner = Winner::kNeither,
                                         bool deletes_clone = false, const Options& options = {});
  static void release_clone(const std::string& volume, const std::string& clone,
                            const Options& options = {});

  struct stat stat(std::string_view path) const;
  struct stat lstat(std::string_view path) const;
  // False only if nothing is there. A failure of the storage is thrown.
  bool exists(std::string_view path, Link link = Link::kFollow) const;
  Directory list(std::string_view path) const;
  // The entries of a directory, in the same time at any size.
  uint64_t count(std::string_view path) const;
  std::string read_link(std::string_view path) const;

  std::string read(std::string_view path) const;
  // In the order of `paths`, and faster than one by one: slow storage is asked for many at once.
  // The first that fails is thrown.
  std::vector<std::string> read_many(std::span<const std::string> paths) const;
  // The same, reusing the memory of the strings in `contents`, which must not be `paths`.
  void read_many(std::span<const std::string> paths, std::vector<std::string>& contents) const;

  // Makes a file, or replaces one as a rename would: readers and crashes see all of the old or all
  // of the new. It keeps the owner, mode, ACL and attributes of the old, less the set-id bits and
  // capabilities that a write clears.
  void write(std::string_view path, std::string_view bytes);
  // In order, up to the first that fails.
  void write_many(std::span<const FileContents> files);

  // `flags` are those of open(2): an access mode, O_CREAT, O_EXCL, O_TRUNC and O_NOFOLLOW.
  File open(std::string_view path, int flags, mode_t mode = 0666);

  void make_directory(std::string_view path, mode_t mode = 0777);
  // With its parents. It may exist already.
  void make_directories(std::string_view path);
  void make_symlink(std::string_view target, std::string_view path);
  void make_hard_link(std::string_view existing, std::string_view path);
  void rename(std::string_view from, std::string_view to);
  // A file or an empty directory.
  void remove(std::string_view path);
  // A whole tree at once. Its space is freed in the background, or when the volume is next open.
  void remove_tree(std::string_view path);

  void set_attributes(std::string_view path, const Attributes& attributes,
                      Link link = Link::kFollow);
  // As the system calls for extended attributes. `flags` may be XATTR_CREATE or XATTR_REPLACE.
  std::string get_xattr(std::string_view path, std::string_view name,
                        Link link = Link::kFollow) const;
  std::vector<std::string> list_xattrs(std::string_view path, Link link = Link::kFollow) const;
  void set_xattr(std::string_view path, std::string_view name, std::string_view value,
                 int flags = 0, Link link = Link::kFollow);
  void remove_xattr(std::string_view path, std::string_view name, Link link = Link::kFollow);

  // These two are the verbs `import` and `export`. They go on past a file that fails, and then
  // throw the first such failure.
  //
  // Puts the contents of a directory or an archive of the host, or any other file under its own
  // name, into the directory `path`, which is made if it is missing.
  void import_from(const std::filesystem::path& source, std::string_view path,
                   const ImportOptions& options = {});
  // `destination` is a directory of the host, unless it is named like an archive.
  void export_to(const std::filesystem::path& destination, std::string_view path,
                 const std::vector<std::string>& exclude = {}) const;

  // It has all that was written before, and is durable.
  void create_snapshot(const std::string& name);
  void remove_snapshot(const std::string& name);
  // Oldest first.
  std::vector<SnapshotEntry> snapshots() const;
  // What leads from one snapshot to another, or to the present.
  std::vector<Difference> diff(const std::string& from,
                               const std::optional<std::string>& to = std::nullopt) const;

  // Returns once every earlier change is durable.
  void sync();
  // Syncs, and lets go of the volume. Later calls, through any copy, give EBADF. Only after
  // EINTR is it still open.
  void close();

  struct Shared;

 private:
  std::shared_ptr<Shared> shared_;
};

}  // namespace v2
}  // namespace bigdir
