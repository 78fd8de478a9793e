#pragma once

#include <array>

#include "fs/proxy/inode_table.h"
#include "fs/proxy/proxy.h"

namespace bigdir::proxy {

// Decides which cached data is still valid. Every answer from the source and every change made
// through this mount enters here, and every reply is built from here. Guarded by ProxyState::mutex.
class Cache {
 public:
  Cache(const ProxyOptions& options, Environment& environment, ChangeFeed& changes);

  InodeTable inodes;
  XattrSupport xattr_support;

  // Call just before asking the source.
  FetchStart begin_fetch() { return {++tick_, now() + stale_}; }
  Duration now() const { return environment_.uptime(); }

  bool is_fresh(const CachedInode& inode) const;
  // The name's inode, if both are fresh. It may be a negative entry.
  CachedInode* fresh_child(const CachedInode& directory, std::string_view name) const;
  bool is_absent(const CachedInode& directory, std::string_view name) const;
  // What an open, or a readlink, may use without asking the source.
  std::shared_ptr<const Contents> fresh_contents(const CachedInode& inode) const;
  // A value, ENODATA or EOPNOTSUPP.
  std::optional<Result<std::string>> fresh_xattr(const CachedInode& inode,
                                                 std::string_view name) const;
  // The latest scan, if a new listing may start from it.
  std::shared_ptr<DirScan> fresh_scan(const CachedInode& directory) const;
  // The attributes, with a lifetime that also ends with the name's.
  Attr reply(const CachedInode& inode, Duration name_expires = Duration::max()) const;

  // Whether the kernel may keep its page cache of a file that is being opened. If not, this records
  // the drop.
  bool keeps_pages(CachedInode& inode, const Handle& handle);
  // True if an open file's pages must be invalidated. The kernel notices only a new size or mtime.
  bool expire_pages(CachedInode& inode);

  // Whether this mount has changed neither the name nor any ancestor's since the fetch began.
  bool path_unchanged(const CachedInode& directory, std::string_view name, FetchStart since) const;
  static bool is_same_file(const CachedInode& inode, const SourceAttr& found);

  // Store answers of the source. The path must be unchanged since the fetch began, but the inode
  // may have changed.
  CachedInode& store_name(CachedInode& directory, std::string_view name, const SourceAttr& found,
                          FetchStart since);
  void store_negative(CachedInode& directory, std::string_view name, FetchStart since);
  void store_attributes(CachedInode& inode, const SourceAttr& found, FetchStart since);
  void store_contents(CachedInode& inode, std::string bytes, FetchStart since);
  // For a file that was just opened on the source, and whose attributes were then stored. Null if
  // its bytes must be read again.
  std::shared_ptr<const Contents> revalidate_contents(CachedInode& inode, FetchStart since);
  void store_xattr(CachedInode& inode, std::string_view name, const Result<std::string>& answer,
                   FetchStart since);

  // Sets the expiry of a scan that is about to be read, and makes it the directory's latest.
  void begin_scan(CachedInode& directory, const std::shared_ptr<DirScan>& scan);

  // Changes made through this mount, once the source has answered.
  CachedInode& created(CachedInode& directory, std::string_view name, const SourceAttr& found,
                       FetchStart since);
  void assume_no_capability(CachedInode& file);
  void created_empty(CachedInode& directory, FetchStart since);
  void removed(CachedInode& directory, std::string_view name, FetchStart since);
  void moved(CachedInode& from, std::string_view from_name, CachedInode& to,
             std::string_view to_name, RenameMode mode, FetchStart since);
  void modified(CachedInode& inode);
  // Only its data changed, so extended attributes that were absent still are.
  void written(CachedInode& inode);

  // For when the source's answer, or a failed change, shows that the cache may be wrong.
  void invalidate_name(CachedInode& directory, std::string_view name);
  void invalidate_listings(CachedInode& directory);
  void invalidate_path(CachedInode& inode);
  // Returns the inodes whose attributes or pages the kernel may have cached.
  std::vector<Ino> invalidate_subtree(CachedInode& top);
  // The source was mounted again, and its inode numbers may differ.
  void source_moved();

 private:
  // The tick of each name's or inode's last change, by hash. A collision only costs a fetch.
  static constexpr size_t kStamps = 1 << 14;
  static size_t stamp_index(const CachedInode& directory, std::string_view name);
  static size_t stamp_index(const CachedInode& inode);
  static size_t xattr_stamp_index(const CachedInode& inode);
  bool unchanged(size_t stamp, FetchStart since) const;

  CachedInode* find_hard_link(const SourceAttr& found);
  CachedInode& inode_for(CachedInode& directory, std::string_view name, const SourceAttr& found);
  void name_changed(CachedInode& directory, std::string_view name);
  void invalidate_aliases(CachedInode& directory, std::string_view name);
  void expire_name(const CachedInode::Name& name);
  void expire(CachedInode& inode);
  void drop_xattrs(CachedInode& inode);
  void drop_other_spellings(CachedInode& inode, CachedInode& directory, std::string_view name);
  Duration reusable_until(const CachedInode& inode, Duration read_at) const;
  void record_page_drop(CachedInode& inode, Duration expires, Duration reusable_until);
  static Duration pages_deadline(const CachedInode& inode);
  void apply_directory_mode(CachedInode& directory, uint32_t mode);
  void link_removed(CachedInode& inode);
  void put_in_scans(CachedInode& directory, std::string_view name, const CachedInode& inode,
                    bool existed);
  void bump_version(CachedInode& inode);

  const Duration stale_;
  const Duration open_stale_;  // How old the bytes may be that an open gives.
  Environment& environment_;
  ChangeFeed& changes_;
  uint64_t tick_ = 0;
  uint64_t all_changed_ = 0;
  std::vector<uint64_t> stamps_;
};

}  // namespace bigdir::proxy
