#include "fs/proxy/cache.h"

#include <unistd.h>

#include "base/hash.h"
#include "fs/proxy/name_folding.h"

namespace bigdir::proxy {
namespace {

// The kernel counts a lifetime from when the reply reaches it, and rounds it up to its ticks.
constexpr Duration kKernelSlack = std::chrono::milliseconds(25);
// FAT's granularity. Two changes within it may leave the same timestamps.
constexpr Duration kCoarsestTimestamp = std::chrono::seconds(2);
// How far the source's clock may be behind ours.
constexpr Duration kClockSkew = std::chrono::seconds(3);
constexpr Duration kCloseToOpenDelay = std::chrono::seconds(1);

bool same_version(const Attr& a, const Attr& b) {
  return a.size == b.size && a.mtime == b.mtime && a.ctime == b.ctime && a.mode == b.mode;
}

// Snapshots and controls that NetApp, Isilon, CephFS, GPFS, GlusterFS, ZFS, Lustre and SMB serve
// by name, but keep out of listings.
bool may_be_hidden(std::string_view name) {
  constexpr std::array kPrefixes{".snap", ".zfs",      ".lustre", ".meta",
                                 ".ckpt", "~snapshot", "@GMT-"};
  return std::ranges::any_of(kPrefixes,
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

// Whether a name that is not in the scan would be there if the source had it.
bool would_list(const DirScan& scan, std::string_view name) {
  return scan.fully_cached() && !scan.has_other_spelling(name) && !may_be_short_name(name) &&
         !may_be_hidden(name);
}

// Whoever may read a directory but not search it gets EACCES for every name.
bool may_be_only_readable(const Attr& directory) {
  const uint32_t unsearchable =
      directory.mode >> 2 & ~directory.mode & (S_IXUSR | S_IXGRP | S_IXOTH);
  return unsearchable != 0 && ((unsearchable & S_IXUSR) != 0 || directory.uid != geteuid());
}

}  // namespace

Cache::Cache(const ProxyOptions& options, Environment& environment, ChangeFeed& changes)
    : inodes(options.memory_bytes, changes),
      stale_(options.stale),
      open_stale_(options.close_to_open ? std::min(stale_, kCloseToOpenDelay) : stale_),
      environment_(environment),
      changes_(changes),
      stamps_(kStamps) {}

// A file that is open for writing is never fresh: a stale size could misplace a write.
bool Cache::is_fresh(const CachedInode& inode) const {
  return now() < inode.expires && !inode.has_writers();
}

CachedInode* Cache::fresh_child(const CachedInode& directory, std::string_view name) const {
  const DirState::Dentry* child = InodeTable::child(directory, name);
  if (child == nullptr || now() >= child->expires) return nullptr;
  if (child->inode->exists()) return is_fresh(*child->inode) ? child->inode : nullptr;
  // A negative entry is invalid once a later listing shows the name.
  const std::shared_ptr<DirScan> scan = directory.dir_state->latest_scan.lock();
  const bool refuted =
      child->expires <= directory.dir_state->invalid_through || (scan && scan->find(name));
  return refuted ? nullptr : child->inode;
}

bool Cache::is_absent(const CachedInode& directory, std::string_view name) const {
  if (const CachedInode* inode = fresh_child(directory, name)) return !inode->exists();
  const std::shared_ptr<DirScan> scan = fresh_scan(directory);
  return scan && !scan->find(name) && would_list(*scan, name) &&
         !may_be_only_readable(directory.attr);
}

std::shared_ptr<const Contents> Cache::fresh_contents(const CachedInode& inode) const {
  if (!inode.file_state || !inode.file_state->contents ||
      now() >= inode.file_state->contents->opens_until)
    return nullptr;
  return inode.file_state->contents;
}

std::optional<Result<std::string>> Cache::fresh_xattr(const CachedInode& inode,
                                                      std::string_view name) const {
  if (xattr_support.lacks(inode.attr.id, XattrSupport::kGet, name, now())) return Error(EOPNOTSUPP);
  return inode.xattrs ? inode.xattrs->find(name, now()) : std::nullopt;
}

std::shared_ptr<DirScan> Cache::fresh_scan(const CachedInode& directory) const {
  std::shared_ptr<DirScan> scan = directory.dir_state->latest_scan.lock();
  const bool fresh = scan && scan->first() == 0 && !scan->failure && !scan->ambiguous() &&
                     scan->expires > std::max(now(), directory.dir_state->invalid_through);
  return fresh ? scan : nullptr;
}

Attr Cache::reply(const CachedInode& inode, Duration name_expires) const {
  Attr attr = static_cast<const Attr&>(inode.attr);
  const Duration left =
      std::min({inode.expires, name_expires, pages_deadline(inode)}) - now() - kKernelSlack;
  attr.lifetime.left = is_fresh(inode) ? std::max(left, Duration::zero()) : Duration::zero();
  return attr;
}

// Equal attributes prove that bytes are unchanged only if those were read after the source's clock
// had moved on from the file's times. Whole seconds mark a source such as SFTP, which has no ctime
// either and so can hide a change for good.
Duration Cache::reusable_until(const CachedInode& inode, Duration read_at) const {
  const Time changed = std::max(inode.attr.mtime, inode.attr.ctime);
  const auto margin =
      std::chrono::ceil<std::chrono::seconds>(now() - read_at + kCoarsestTimestamp + kClockSkew);
  const bool settled = changed.seconds < environment_.now().seconds - margin.count() ||
                       read_at >= inode.version_seen + kCoarsestTimestamp;
  if (!settled) return read_at + open_stale_;
  return inode.attr.ctime.nanoseconds == 0 ? read_at + stale_ : Duration::max();
}

void Cache::record_page_drop(CachedInode& inode, Duration expires, Duration reusable_until) {
  FileState& state = *inode.file_state;
  state.pages_version = inode.version;
  state.pages_expire = expires;
  state.pages_reusable_until = reusable_until;
  state.pages_dropped = now();
  state.pages_trusted = false;
}

bool Cache::keeps_pages(CachedInode& inode, const Handle& handle) {
  FileState& state = *inode.file_state;
  const Duration expires = handle.contents ? handle.contents->expires : now() + stale_;
  if (!handle.writes() && state.pages_version == inode.version &&
      now() < state.pages_reusable_until) {
    state.pages_expire =
        std::min(expires, std::max(state.pages_expire, state.pages_reusable_until));
    return true;
  }
  record_page_drop(
      inode, expires,
      handle.contents ? handle.contents->reusable_until : reusable_until(inode, now()));
  return false;
}

Duration Cache::pages_deadline(const CachedInode& inode) {
  if (inode.dir_state || !inode.is_open()) return Duration::max();
  const FileState& state = *inode.file_state;
  if (state.pages_trusted && state.pages_version == inode.version) return Duration::max();
  return std::max(state.pages_expire, state.pages_dropped + kCoarsestTimestamp);
}

bool Cache::expire_pages(CachedInode& inode) {
  if (now() < pages_deadline(inode)) return false;
  const bool unchanged_since_drop = inode.file_state->pages_version == inode.version;
  record_page_drop(inode, now() + stale_, {});
  inode.file_state->pages_trusted = unchanged_since_drop;
  return true;
}

size_t Cache::stamp_index(const CachedInode& directory, std::string_view name) {
  return keyed_hash(folded(name), raw(directory.ino())) % kStamps;
}

size_t Cache::stamp_index(const CachedInode& inode) {
  return keyed_hash("inode", raw(inode.attr.source_ino)) % kStamps;
}

size_t Cache::xattr_stamp_index(const CachedInode& inode) {
  return keyed_hash("xattrs", raw(inode.attr.source_ino)) % kStamps;
}

bool Cache::unchanged(size_t stamp, FetchStart since) const {
  return std::max(stamps_[stamp], all_changed_) < since.tick;
}

bool Cache::path_unchanged(const CachedInode& directory, std::string_view name,
                           FetchStart since) const {
  for (const CachedInode* at = &directory; unchanged(stamp_index(*at, name), since);) {
    if (at->names.empty()) return at->ino() == kRootIno;
    name = at->names.back().text;
    at = at->names.back().parent;
  }
  return false;
}

bool Cache::is_same_file(const CachedInode& inode, const SourceAttr& found) {
  if (inode.ino() == kRootIno) return found.is_directory();
  const FileId& id = inode.attr.id;
  return id.may_be(found.id) &&
         (!inode.is_pinned() || id.automount || id.number == found.id.number);
}

// The inode of this file, if it is cached under another name.
CachedInode* Cache::find_hard_link(const SourceAttr& found) {
  CachedInode* const linked =
      found.is_directory() ? nullptr : inodes.find_in_source(found.source_ino);
  if (linked == nullptr || !is_same_file(*linked, found)) return nullptr;
  const bool certain = linked->is_pinned() || linked->attr.id.is(found.id);
  const bool as_before = same_version(linked->attr, found);
  // Otherwise the number may have been reused. Trust it only if the file has several links.
  if (!certain && (linked->attr.links == 0 || found.links < 2 || (linked->is_open() && !as_before)))
    return nullptr;
  if (linked->names.size() >= found.links || (!certain && !as_before)) {
    for (const CachedInode::Name& name : linked->names) expire_name(name);
  }
  return linked;
}

CachedInode& Cache::inode_for(CachedInode& directory, std::string_view name,
                              const SourceAttr& found) {
  const DirState::Dentry* child = InodeTable::child(directory, name);
  if (child != nullptr && is_same_file(*child->inode, found)) return *child->inode;
  for (const std::string& spelling : InodeTable::other_spellings(directory, name)) {
    child = InodeTable::child(directory, spelling);
    if (child == nullptr || child->inode->attr.id.number != found.id.number ||
        !is_same_file(*child->inode, found)) {
      continue;
    }
    // A directory has one name at a time, as it has in the kernel.
    CachedInode& inode = *child->inode;
    inodes.set_name(directory, name, inode).expires = {};
    if (inode.dir_state) inodes.remove_name(directory, spelling);
    return inode;
  }
  CachedInode* const linked = find_hard_link(found);
  if (linked != nullptr) return *linked;
  CachedInode& added = inodes.add(found);
  added.version_seen = now();
  return added;
}

CachedInode& Cache::store_name(CachedInode& directory, std::string_view name,
                               const SourceAttr& found, FetchStart since) {
  CachedInode& inode = inode_for(directory, name, found);
  const DirState::Dentry* known = InodeTable::child(directory, name);
  const bool overtaken =
      known != nullptr && known->expires > since.expires && known->inode != &inode;
  inodes.set_name(directory, name, inode).expires =
      overtaken || all_changed_ > since.tick || may_be_short_name(name) ? Duration()
                                                                        : since.expires;
  inodes.touch(inode);
  inodes.index(inode);
  store_attributes(inode, found, since);
  const std::shared_ptr<DirScan> scan = directory.dir_state->latest_scan.lock();
  if (scan && (scan->find(name) || (since.expires > scan->expires && would_list(*scan, name)))) {
    scan->put(name, inode.attr.source_ino, found.type(), true);
  }
  return inode;
}

void Cache::store_negative(CachedInode& directory, std::string_view name, FetchStart since) {
  const DirState::Dentry* known = InodeTable::child(directory, name);
  if (known != nullptr && known->expires > since.expires) return;
  const std::shared_ptr<DirScan> scan = directory.dir_state->latest_scan.lock();
  if (scan && since.expires > scan->expires && scan->find(name)) scan->remove(name);
  if (all_changed_ > since.tick || may_be_short_name(name))
    return inodes.remove_name(directory, name);
  CachedInode& inode = known != nullptr && !known->inode->exists() ? *known->inode : inodes.add({});
  inodes.set_name(directory, name, inode).expires = since.expires;
  inodes.touch(inode);
}

// A directory that loses read or search permission must not be served from the cache.
void Cache::apply_directory_mode(CachedInode& directory, uint32_t mode) {
  if ((directory.attr.mode & ~mode & (S_IRUSR | S_IXUSR)) != 0) invalidate_subtree(directory);
  if ((~directory.attr.mode & mode & S_IXUSR) == 0) return;
  for (const auto& [name, child] : directory.dir_state->children) {
    if (child.inode->dir_state) inodes.parent_became_searchable(*child.inode);
  }
}

void Cache::store_attributes(CachedInode& inode, const SourceAttr& found, FetchStart since) {
  if (inode.expires > since.expires) {
    if (!same_version(inode.attr, found)) bump_version(inode);
    return;
  }
  if (inode.dir_state) apply_directory_mode(inode, found.mode);
  if (!same_version(inode.attr, found)) {
    bump_version(inode);
    inode.changed_elsewhere = inode.lookup_count > 0;
    // In particular, a new mode must not be shown with a stale ACL.
    if (!inode.has_writers() || inode.attr.mode != found.mode) drop_xattrs(inode);
    // A new mtime with a stale listing would mislead programs that cache both, as git does.
    const bool known_before = inode.attr.source_ino != kNoIno;
    if (inode.dir_state && known_before && !inode.dir_state->changed_here)
      invalidate_listings(inode);
  }
  const SourceAttr old = std::exchange(inode.attr, found);
  inode.attr.ino = old.ino;
  if (old.source_ino != kNoIno && old.id.filesystem == found.id.filesystem)
    inode.attr.source_ino = old.source_ino;
  const bool current = unchanged(stamp_index(inode), since);
  inode.expires = current ? since.expires : Duration();
  inode.granted = 0;
  if (inode.dir_state && current) inode.dir_state->changed_here = false;
}

void Cache::store_contents(CachedInode& inode, std::string bytes, FetchStart since) {
  if (!unchanged(stamp_index(inode), since) || now() >= since.expires) return;
  const Contents* const old = inode.file_state ? inode.file_state->contents.get() : nullptr;
  if (old != nullptr && old->bytes != bytes) bump_version(inode);
  const Duration read_at = since.expires - stale_;
  inodes.cache_contents(
      inode, std::make_shared<Contents>(
                 std::move(bytes), inode.version, reusable_until(inode, read_at), since.expires,
                 S_ISLNK(inode.attr.mode) ? since.expires : read_at + open_stale_));
}

std::shared_ptr<const Contents> Cache::revalidate_contents(CachedInode& inode, FetchStart since) {
  const std::shared_ptr<Contents> contents = inode.ensure_file_state().contents;
  if (!contents || !is_fresh(inode) || !unchanged(stamp_index(inode), since) ||
      now() >= contents->reusable_until) {
    return nullptr;
  }
  const auto renew = [&](Duration& deadline, Duration renewed) {
    deadline = std::max(deadline, std::min(renewed, contents->reusable_until));
  };
  renew(contents->expires, since.expires);
  renew(contents->opens_until, since.expires - stale_ + open_stale_);
  inodes.cache_contents(inode, contents);
  return contents;
}

void Cache::store_xattr(CachedInode& inode, std::string_view name,
                        const Result<std::string>& answer, FetchStart since) {
  if (all_changed_ > since.tick || now() >= since.expires) return;
  xattr_support.record(inode.attr.id, XattrSupport::kGet, name, answer.code(), since.expires);
  const bool current =
      answer.ok() ? unchanged(stamp_index(inode), since) : answer.code() == ENODATA;
  if (!current || !unchanged(xattr_stamp_index(inode), since)) return;
  inodes.change_xattrs(inode, [&](Xattrs& xattrs) { xattrs.put(name, answer, since.expires); });
}

void Cache::begin_scan(CachedInode& directory, const std::shared_ptr<DirScan>& scan) {
  scan->expires = now() + stale_;
  inodes.cache_scan(directory, scan);
}

}  // namespace bigdir::proxy
