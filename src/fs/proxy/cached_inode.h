#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <list>
#include <memory>

#include "fs/proxy/dir_scan.h"
#include "fs/proxy/locked_ranges.h"
#include "fs/proxy/xattr_cache.h"

namespace bigdir::proxy {

struct CachedInode;

// When a request to the source began. Its answer is valid until `expires`, unless this mount
// changed its subject after `tick`, a logical clock.
struct FetchStart {
  uint64_t tick = 0;
  Duration expires{};
};

// All the bytes of a small file. Only they and the version may be read without the lock.
struct Contents {
  std::string bytes;
  uint32_t version = 0;
  Duration reusable_until{};  // While the attributes stay the same.
  Duration expires{};         // For a file that is open.
  Duration opens_until{};     // A later open must ask the source.
};

// An open file. One that was opened on cached contents has no `file` until it needs one.
struct Handle {
  int flags = 0;
  std::shared_ptr<SourceFile> file;
  std::shared_ptr<const Contents> contents;
  bool flocked = false;
  bool downgraded = false;  // Open for writing, but `file` is read-only for the moment.

  // Swaps in `opened`. The caller closes the old file, without the lock.
  void take(std::shared_ptr<SourceFile>& opened) {
    file.swap(opened);
    downgraded = false;
  }
  bool lacks_file() const { return !file || downgraded; }
  bool writes() const { return (flags & O_ACCMODE) != O_RDONLY; }
};

// The open file description that holds one owner's byte-range locks on the source.
struct Locker {
  std::shared_ptr<SourceFile> file;
  const Handle* opened_through = nullptr;
  LockedRanges held;
};

// Allocated only for files and symbolic links that were opened or read.
struct FileState {
  std::vector<Handle*> handles;
  absl::flat_hash_map<LockOwner, Locker> lockers;
  std::shared_ptr<Contents> contents;  // Or the target of a link.
  std::list<CachedInode*>::iterator contents_lru_position;
  Duration pages_expire{};  // These describe the kernel's page cache.
  Duration pages_dropped{};
  Duration pages_reusable_until{};
  uint32_t pages_version = 0;
  uint32_t locks_taken = 0;  // The pages are valid only if they were dropped after the last.
  uint32_t locks_before_drop = 0;
  uint32_t writers = 0;
  uint64_t opened_tick = 0;
  Ino opened_next = kNoIno;    // The file that was opened after this one, the last time.
  bool pages_trusted = false;  // Any change since the drop would show in the attributes.
  bool requested = false;      // A prefetch was submitted, and has not succeeded.
  bool loading = false;
  bool prefetched = false;
};

struct DirState {
  struct Dentry {
    // In `expires`: another spelling has changed, which the source's own cache may not know yet. A
    // guess could get its old answer and keep that, so only a caller asks again.
    static constexpr Duration kInDoubt{-1};

    CachedInode* inode = nullptr;
    Duration expires{};
  };

  absl::flat_hash_map<std::string, Dentry> children;
  // The children whose names folding changes, by the checksum of the folded name.
  absl::btree_set<std::pair<uint64_t, std::string>> unfolded;
  std::vector<std::weak_ptr<DirScan>> scans;  // All that exist: changes apply to each.
  std::weak_ptr<DirScan> latest_scan;
  std::shared_ptr<DirScan> cached_scan;  // The latest, until it is evicted.
  std::list<CachedInode*>::iterator scan_lru_position;
  // Scans and negative entries that expire no later than this have missed a change.
  Duration invalid_through{};
  bool changed_here = false;  // Since its attributes were fetched.

  // The directory on the source, while it is open, has no name or cannot be reached by path.
  std::shared_ptr<SourceFile> pin;
  uint32_t openers = 0;
  bool parent_unsearchable = false;

  uint32_t misses = 0;  // Lookups that a listing would have answered.
};

// One inode of the source or, with a mode of zero, a negative entry: a name that does not exist.
struct CachedInode {
  struct Name {
    CachedInode* parent;
    std::string text;
  };

  Ino ino() const { return attr.ino; }
  bool exists() const { return attr.mode != 0; }
  bool is_open() const {
    return dir_state ? dir_state->openers > 0 : file_state && !file_state->handles.empty();
  }
  // Open on the source, which therefore cannot reuse its number.
  bool is_pinned() const {
    if (dir_state) return dir_state->pin != nullptr;
    return file_state && std::ranges::any_of(file_state->handles,
                                             [](const Handle* h) { return h->file != nullptr; });
  }
  bool has_writers() const { return file_state && file_state->writers > 0; }
  FileState& ensure_file_state() {
    return *(file_state ? file_state : file_state = std::make_unique<FileState>());
  }

  SourceAttr attr;
  Duration expires{};
  Duration version_seen{};             // When these attributes first showed.
  absl::InlinedVector<Name, 1> names;  // The one confirmed last comes last.
  std::unique_ptr<DirState> dir_state;
  std::unique_ptr<FileState> file_state;
  std::unique_ptr<Xattrs> xattrs;
  std::list<CachedInode>::iterator lru_position;
  uint64_t lookup_count = 0;       // The kernel's, plus one for each request and handle.
  uint32_t version = 0;            // Rises whenever the bytes may have changed.
  uint8_t granted = 0;             // Bits of access(2), as fresh as the attributes.
  bool prefetched = false;         // Until a caller uses it.
  bool from_readdirplus = false;   // Likewise.
  bool changed_elsewhere = false;  // The kernel may still have the old size.
  bool removed_here = false;
  bool unevictable = false;  // In use when eviction reached it.
  bool releasing = false;    // The kernel has been asked to forget it.
};

}  // namespace bigdir::proxy
