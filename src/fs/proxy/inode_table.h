#pragma once

#include <absl/container/flat_hash_set.h>

#include <atomic>
#include <deque>
#include <list>

#include "fs/change_event.h"
#include "fs/proxy/cached_inode.h"

namespace bigdir::proxy {

// Owns the cached inodes, names, scans and contents, and evicts by LRU to stay within a memory
// budget. Cache decides what is valid. Guarded by ProxyState::mutex.
//
// An inode with no lookup count may be destroyed by `shrink`, or when it loses its last name.
class InodeTable {
 public:
  // Roughly, with a short name and the index entries.
  static constexpr uint64_t kInodeBytes = sizeof(CachedInode) + 240;

  InodeTable(uint64_t budget_bytes, ChangeFeed& changes);

  CachedInode& root() { return *root_; }
  CachedInode* find(Ino ino);
  // The latest non-directory with this number on the source.
  CachedInode* find_in_source(Ino source_ino);
  // Lets `find_in_source` find it, unless that finds another.
  void index(CachedInode& inode);
  void unindex(const CachedInode& inode);
  void unindex_all() { by_source_ino_.clear(); }
  static DirState::Dentry* child(const CachedInode& directory, std::string_view name);
  // The children's other names that fold to the same as this.
  static std::vector<std::string> other_spellings(const CachedInode& directory,
                                                  std::string_view name);
  // The same, and the name's spellings in each other inode that may be the same directory.
  static std::vector<CachedInode::Name> aliases(CachedInode& directory, std::string_view name);
  // None if neither the root nor anything pinned leads there.
  std::optional<Location> locate(const CachedInode& inode) const;
  std::optional<Location> locate_name(const CachedInode& directory, std::string_view name) const;

  CachedInode& add(const SourceAttr& attr);
  // Takes the name from whichever inode had it.
  DirState::Dentry& set_name(CachedInode& directory, std::string_view text, CachedInode& inode);
  void remove_name(CachedInode& directory, std::string_view text);
  void retain(CachedInode& inode);
  void release(CachedInode& inode, uint64_t lookup_count);
  void touch(CachedInode& inode);

  // The pin ends at the first `release` after which it is not needed.
  void pin(CachedInode& directory, std::shared_ptr<SourceFile> file, const FileId& id);

  void parent_became_searchable(CachedInode& directory);
  void unpin_all();
  size_t pins() const { return pinned_.size(); }

  std::shared_ptr<DirScan> add_scan(CachedInode& directory);
  // Makes it the directory's latest, and the last to be evicted.
  void cache_scan(CachedInode& directory, const std::shared_ptr<DirScan>& scan);
  void drop_scan(CachedInode& directory);
  // For a scan that is neither read nor filled. Only a few such keep their descriptor.
  void park_scan(CachedInode& directory, const std::shared_ptr<DirScan>& scan);
  // Drops entries before `position` if the scan exceeds its share of the budget.
  void trim_scan(DirScan& scan, Ordinal position);

  void cache_contents(CachedInode& inode, std::shared_ptr<Contents> contents);
  void drop_contents(CachedInode& inode);
  void change_xattrs(CachedInode& inode, absl::FunctionRef<void(Xattrs&)> change);
  void drop_xattrs(CachedInode& inode);

  void shrink();
  void drop_all_scans();

  uint64_t bytes() const { return inode_bytes_ + scan_bytes_ + contents_bytes_; }
  uint64_t size() const { return by_ino_.size(); }
  uint64_t evictions() const { return evictions_; }

 private:
  static bool in_use(const CachedInode& inode);
  void detach(CachedInode& inode, CachedInode& directory, std::string_view text);
  void reclaim_if_unused(CachedInode& inode);
  void unpin_if_unneeded(CachedInode& directory);
  void evict_oldest_inode();
  void destroy(CachedInode& inode);
  void stop_releasing(CachedInode& inode);

  const uint64_t budget_;
  ChangeFeed& changes_;
  std::atomic<uint64_t> scan_bytes_ = 0;
  uint64_t inode_bytes_ = 0;
  uint64_t contents_bytes_ = 0;
  uint64_t releasing_ = 0;
  uint64_t evictions_ = 0;
  uint64_t last_ino_ = 0;

  // Each list has its oldest first.
  std::list<CachedInode> inode_lru_;
  std::list<CachedInode> unevictable_;
  std::list<CachedInode*> scan_lru_;
  std::list<CachedInode*> contents_lru_;
  std::deque<std::pair<Ino, std::weak_ptr<DirScan>>> parked_;

  absl::flat_hash_map<Ino, CachedInode*> by_ino_;
  absl::flat_hash_map<Ino, CachedInode*> by_source_ino_;
  absl::flat_hash_set<CachedInode*> pinned_;
  CachedInode* root_;
};

}  // namespace bigdir::proxy
