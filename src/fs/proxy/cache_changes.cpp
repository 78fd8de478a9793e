// How the cache applies changes made through this mount, and how it is invalidated.

#include "fs/proxy/cache.h"
#include "fs/proxy/name_folding.h"

namespace bigdir::proxy {
namespace {

void for_each_scan(CachedInode& directory, absl::FunctionRef<void(DirScan&)> visit) {
  for (const std::weak_ptr<DirScan>& weak : directory.dir_state->scans) {
    if (const std::shared_ptr<DirScan> scan = weak.lock()) visit(*scan);
  }
}

}  // namespace

void Cache::bump_version(CachedInode& inode) {
  ++inode.version;
  inode.version_seen = now();
  inodes.drop_contents(inode);
}

void Cache::drop_xattrs(CachedInode& inode) {
  stamps_[xattr_stamp_index(inode)] = ++tick_;
  inodes.drop_xattrs(inode);
}

void Cache::expire(CachedInode& inode) {
  stamps_[stamp_index(inode)] = ++tick_;
  inode.expires = {};
  bump_version(inode);
  if (inode.xattrs)
    inodes.change_xattrs(inode, [](Xattrs& xattrs) { xattrs.keep_only_negatives(); });
  if (inode.dir_state) inode.dir_state->changed_here = true;
}

void Cache::expire_name(const CachedInode::Name& name) {
  InodeTable::child(*name.parent, name.text)->expires = {};
  changes_.raise({Change::Kind::kEntryStale, name.parent->ino(), name.text});
}

void Cache::written(CachedInode& inode) {
  expire(inode);
  if (inode.attr.id.stable_number || inode.names.empty()) return;
  // Without stable numbers, each spelling of a name may have an inode of its own.
  const CachedInode::Name& name = inode.names.back();
  for (const CachedInode::Name& alias : InodeTable::aliases(*name.parent, name.text)) {
    const DirState::Dentry* other = InodeTable::child(*alias.parent, alias.text);
    if (other == nullptr || other->inode == &inode || !other->inode->exists()) continue;
    expire(*other->inode);
    drop_xattrs(*other->inode);
    changes_.raise({Change::Kind::kAttributes, other->inode->ino()});
  }
}

void Cache::modified(CachedInode& inode) {
  written(inode);
  drop_xattrs(inode);
}

void Cache::name_changed(CachedInode& directory, std::string_view name) {
  stamps_[stamp_index(directory, name)] = ++tick_;
  written(directory);
  invalidate_aliases(directory, name);
  if (may_be_short_name(name)) invalidate_listings(directory);
}

void Cache::invalidate_aliases(CachedInode& directory, std::string_view name) {
  const DirState::Dentry* own = InodeTable::child(directory, name);
  for (const CachedInode::Name& alias : InodeTable::aliases(directory, name)) {
    if (alias.parent != &directory) {
      stamps_[stamp_index(*alias.parent, name)] = ++tick_;
      invalidate_listings(*alias.parent);
    }
    DirState::Dentry* const other = InodeTable::child(*alias.parent, alias.text);
    if (other == nullptr) continue;
    CachedInode& inode = *other->inode;
    if (own != nullptr && own->inode != &inode && inode.attr.id.stable_number) continue;
    if (inode.exists()) expire_name(alias);
    other->expires = DirState::Dentry::kInDoubt;
    if (!inode.exists()) continue;
    expire(inode);
    // The kernel's entry is invalidated asynchronously. Until then it must ask for attributes.
    const std::vector<Ino> referenced =
        inode.dir_state ? invalidate_subtree(inode) : std::vector{inode.ino()};
    for (const Ino ino : referenced) changes_.raise({Change::Kind::kAttributes, ino});
  }
}

// A file with one link, cached under several spellings, was renamed to `name`. The kernel would
// still find it by the old ones for a moment, so unless it is open it gets a new inode.
void Cache::drop_other_spellings(CachedInode& inode, CachedInode& directory,
                                 std::string_view name) {
  for (const CachedInode::Name& old : std::vector(inode.names.begin(), inode.names.end())) {
    if (inode.is_open() && old.parent == &directory && old.text == name) continue;
    expire_name(old);
    inodes.remove_name(*old.parent, old.text);
  }
  if (inode.names.empty()) inodes.unindex(inode);
  changes_.raise({Change::Kind::kAttributes, inode.ino()});
}

void Cache::link_removed(CachedInode& inode) {
  if (!inode.exists()) return;
  modified(inode);
  inode.attr.links = inode.dir_state ? 0 : std::max(inode.attr.links, 1U) - 1;
  inode.removed_here = true;
  if (inode.dir_state) inodes.drop_scan(inode);
}

void Cache::put_in_scans(CachedInode& directory, std::string_view name, const CachedInode& inode,
                         bool existed) {
  for_each_scan(directory, [&](DirScan& scan) {
    scan.put(name, inode.attr.source_ino, inode.attr.type(), existed);
  });
  // Otherwise a lock file created a million times would slow every listing.
  if (directory.dir_state->cached_scan && directory.dir_state->cached_scan->mostly_removed()) {
    inodes.drop_scan(directory);
  }
}

CachedInode& Cache::created(CachedInode& directory, std::string_view name, const SourceAttr& found,
                            FetchStart since) {
  name_changed(directory, name);
  CachedInode& inode = inode_for(directory, name, found);
  inodes.set_name(directory, name, inode).expires = since.expires;
  inodes.touch(inode);
  store_attributes(inode, found, since);
  put_in_scans(directory, name, inode, false);
  return inode;
}

void Cache::assume_no_capability(CachedInode& file) {
  inodes.change_xattrs(
      file, [&](Xattrs& xattrs) { xattrs.put(kCapabilityXattr, Error(ENODATA), now() + stale_); });
}

void Cache::created_empty(CachedInode& directory, FetchStart since) {
  const std::shared_ptr<DirScan> scan = inodes.add_scan(directory);
  scan->expires = since.expires;
  scan->extend({});
  inodes.cache_scan(directory, scan);
}

void Cache::removed(CachedInode& directory, std::string_view name, FetchStart since) {
  name_changed(directory, name);
  if (const DirState::Dentry* child = InodeTable::child(directory, name))
    link_removed(*child->inode);
  inodes.remove_name(directory, name);
  for_each_scan(directory, [&](DirScan& scan) { scan.remove(name); });
  if (!is_absent(directory, name)) store_negative(directory, name, since);
}

// Both names must have been cached, as present or absent, under their path locks.
void Cache::moved(CachedInode& from, std::string_view from_name, CachedInode& to,
                  std::string_view to_name, RenameMode mode, FetchStart since) {
  const DirState::Dentry* source = InodeTable::child(from, from_name);
  const DirState::Dentry* target = InodeTable::child(to, to_name);
  CachedInode* const moving =
      source != nullptr && source->inode->exists() ? source->inode : nullptr;
  CachedInode* const other = target != nullptr && target->inode->exists() ? target->inode : nullptr;
  if (moving == nullptr || moving == other || (mode == RenameMode::kExchange && other == nullptr)) {
    // Renaming a link onto another of the same file does nothing. In any other case, another
    // machine has changed the source meanwhile.
    if (moving != nullptr && moving == other) return;
    invalidate_name(from, from_name);
    return invalidate_name(to, to_name);
  }
  const Duration moving_expires = source->expires;
  const Duration other_expires = other != nullptr ? target->expires : Duration();
  name_changed(from, from_name);
  name_changed(to, to_name);
  modified(*moving);
  inodes.retain(*moving);
  if (mode == RenameMode::kExchange) {
    modified(*other);
    inodes.set_name(from, from_name, *other).expires = other_expires;
    put_in_scans(from, from_name, *other, true);
  } else {
    if (other != nullptr) link_removed(*other);
    inodes.remove_name(from, from_name);
    removed(from, from_name, since);
  }
  inodes.set_name(to, to_name, *moving).expires = moving_expires;
  put_in_scans(to, to_name, *moving, other != nullptr);
  // The old name may be a spelling of the new one, and is then not absent.
  invalidate_aliases(to, to_name);
  if (moving->attr.links == 1 && moving->names.size() > 1)
    drop_other_spellings(*moving, to, to_name);
  inodes.release(*moving, 1);
}

void Cache::invalidate_listings(CachedInode& directory) {
  directory.dir_state->invalid_through = now() + stale_;
}

void Cache::invalidate_name(CachedInode& directory, std::string_view name) {
  name_changed(directory, name);
  invalidate_listings(directory);
  if (DirState::Dentry* child = InodeTable::child(directory, name)) {
    child->expires = {};
    if (child->inode->exists()) modified(*child->inode);
  }
}

void Cache::invalidate_path(CachedInode& inode) {
  inode.expires = {};
  bump_version(inode);
  for (const CachedInode::Name& name : inode.names) {
    for (const CachedInode::Name* at = &name; at != nullptr;) {
      InodeTable::child(*at->parent, at->text)->expires = {};
      at = at->parent->names.empty() ? nullptr : &at->parent->names.back();
    }
  }
}

std::vector<Ino> Cache::invalidate_subtree(CachedInode& top) {
  all_changed_ = ++tick_;
  xattr_support.invalidate();
  std::vector<Ino> referenced;
  for (std::vector<CachedInode*> pending{&top}; !pending.empty();) {
    CachedInode& inode = *pending.back();
    pending.pop_back();
    inode.expires = {};
    bump_version(inode);
    inodes.drop_xattrs(inode);
    const bool is_referenced = inode.lookup_count > 0 || inode.ino() == kRootIno;
    if (is_referenced) referenced.push_back(inode.ino());
    for (const CachedInode::Name& name : inode.names) {
      InodeTable::child(*name.parent, name.text)->expires = {};
      if (is_referenced) expire_name(name);
    }
    if (!inode.dir_state) continue;
    invalidate_listings(inode);
    inodes.drop_scan(inode);
    for (const auto& [name, child] : inode.dir_state->children) pending.push_back(child.inode);
  }
  return referenced;
}

void Cache::source_moved() {
  inodes.unpin_all();
  inodes.unindex_all();
  const std::vector<Ino> referenced = invalidate_subtree(inodes.root());
  for (const Ino ino : referenced) {
    CachedInode& inode = *inodes.find(ino);
    if (inode.file_state) inode.file_state->loading = false;
    // A file that is open on the old mount stays there, so a lookup must not find it.
    while (inode.is_pinned() && !inode.names.empty()) {
      const CachedInode::Name last = inode.names.back();
      inodes.remove_name(*last.parent, last.text);
    }
  }
  for (const Ino ino : referenced) changes_.raise({Change::Kind::kAttributes, ino});
}

}  // namespace bigdir::proxy
