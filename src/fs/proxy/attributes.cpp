#include "base/blocking.h"
#include "base/text.h"
#include "fs/name.h"
#include "fs/proxy/fetcher.h"
#include "fs/proxy/pins.h"
#include "fs/proxy/proxy_filesystem.h"

namespace bigdir::proxy {
namespace {

bool changes_nothing(const AttrChange& change) {
  return !change.mode && !change.uid && !change.gid && !change.size && !change.atime &&
         !change.mtime;
}

Result<Attr> get_attributes(ProxyState& proxy, Ino ino) {
  {
    const Lock lock(proxy.mutex);
    const CachedInode& inode = *TRY(proxy.find(ino));
    const bool fresh = proxy.cache.is_fresh(inode);
    proxy.counters.attributes.count(fresh);
    if (fresh) return proxy.cache.reply(inode);
  }
  Result<Attr> attr = proxy.execute({{Operand::kInode, ino}}, [&proxy, ino](Request& request) {
    return fetch_attributes(proxy, ino, request);
  });
  if (!attr.is(Error::kStale)) return attr;
  // The inode has lost its name, but fstat must still work.
  const Lock lock(proxy.mutex);
  const CachedInode& inode = *TRY(proxy.find(ino));
  const bool lasts = inode.is_open() || (inode.removed_here && inode.names.empty());
  return lasts ? proxy.cache.reply(inode) : attr;
}

Result<Ino> parent_of(ProxyState& proxy, Ino dir) {
  if (dir == kRootIno) return kRootIno;
  const Lock lock(proxy.mutex);
  const CachedInode& inode = *TRY(proxy.find(dir));
  if (!inode.dir_state) return Error(ENOTDIR);
  if (inode.names.empty()) return inode.removed_here ? Error(ENOENT) : Error(Error::kStale);
  return inode.names.back().parent->ino();
}

}  // namespace

Result<Attr> fetch_attributes(ProxyState& proxy, Ino ino, Request& request) {
  const Result<SourceAttr> found = proxy.source->stat(request.locations[0]);
  const Lock lock(proxy.mutex);
  CachedInode& inode = proxy.inode(ino);
  if (found.code() == ENOENT) return Error(Error::kStale);
  if (!Cache::is_same_file(inode, TRY(found)) && !request.locations[0].file)
    return Error(Error::kStale);
  proxy.cache.store_attributes(inode, *found, request.since);
  return proxy.cache.reply(inode);
}

Status change_inode(ProxyState& proxy, Ino ino, Request& request,
                    absl::FunctionRef<Status(const Location&)> change) {
  const Location& location = request.locations[0];
  bool has_aliases = false;
  {
    const Lock lock(proxy.mutex);
    has_aliases = proxy.inode(ino).names.size() > 1;
  }
  // The kernel does not say which of the inode's names the caller used.
  if (has_aliases && !location.file) TRY(confirm_names(proxy, ino));
  pin_if_open(proxy, ino, location);
  Status changed = change(location);
  const Lock lock(proxy.mutex);
  proxy.cache.modified(proxy.inode(ino));
  request.since = proxy.cache.begin_fetch();
  return changed;
}

Result<Attr> ProxyFilesystem::lookup_number(Ino ino) {
  ProxyState& proxy = *proxy_;
  const Attr attr = TRY(get_attributes(proxy, ino));
  const Lock lock(proxy.mutex);
  CachedInode& inode = *TRY(proxy.find(ino));
  if (ino != kRootIno && (inode.names.empty() || inode.removed_here)) return Error(Error::kStale);
  proxy.cache.inodes.retain(inode);
  return attr;
}

Result<Attr> ProxyFilesystem::lookup(const Caller& /*caller*/, Ino dir, std::string_view name) {
  if (is_dots(name)) return lookup_number(name == "." ? dir : TRY(parent_of(*proxy_, dir)));
  Result<Attr> found = proxy_->lookup(dir, name);
  if (found.ok()) proxy_->check_pages(found->ino);
  return found;
}

Result<Attr> ProxyFilesystem::get_attr(Ino ino) {
  Result<Attr> found = get_attributes(*proxy_, ino);
  if (found.ok()) proxy_->check_pages(ino);
  return found;
}

Result<Attr> ProxyFilesystem::set_attr(const Caller& /*caller*/, Ino ino,
                                       const AttrChange& change) {
  TRY(check_writable());
  ProxyState& proxy = *proxy_;
  const auto work = [&proxy, ino, change](Request& request) -> Result<Attr> {
    if (request.locations[0].inode_id->type == FileType::kDirectory &&
        (~change.mode.value_or(~0U) & S_IXUSR) != 0) {
      pin_subdirectories(proxy, ino);
    }
    TRY(change_inode(proxy, ino, request, [&](const Location& location) -> Status {
      if (!changes_nothing(change)) return proxy.source->set_attr(location, change);
      // An empty change is chown(-1, -1), or the kernel's request to clear set-id bits before a
      // write. If we are not the owner, the source clears them at the write itself.
      const Status status = proxy.source->set_attr(location, {.uid = ~0U});
      return status.code() == EPERM ? Status() : status;
    }));
    return fetch_attributes(proxy, ino, request);
  };
  return proxy.execute({{Operand::kInode, ino}}, work,
                       change.size ? Timeout::kExtendable : Timeout::kFixed);
}

Status ProxyFilesystem::access(const Caller& /*caller*/, Ino ino, int mask) {
  ProxyState& proxy = *proxy_;
  if ((mask & W_OK) != 0 && proxy.options.read_only) return Error(EROFS);
  {
    const Lock lock(proxy.mutex);
    const CachedInode& inode = *TRY(proxy.find(ino));
    if (proxy.cache.is_fresh(inode) && (mask & ~inode.granted) == 0) return {};
  }
  return proxy.execute({{Operand::kInode, ino}}, [&proxy, ino, mask](Request& request) -> Status {
    TRY(proxy.source->access(request.locations[0], mask));
    const Lock lock(proxy.mutex);
    // The grant expires with the attributes, so those must not be newer than this answer.
    if (proxy.inode(ino).expires <= request.since.expires) proxy.inode(ino).granted |= mask;
    return {};
  });
}

Result<std::string> ProxyFilesystem::read_link(Ino ino) {
  ProxyState& proxy = *proxy_;
  {
    const Lock lock(proxy.mutex);
    CachedInode& inode = *TRY(proxy.find(ino));
    if (!S_ISLNK(inode.attr.mode)) return Error(EINVAL);
    const std::shared_ptr<const Contents> target = proxy.cache.fresh_contents(inode);
    proxy.counters.contents.count(target != nullptr);
    proxy.prefetcher.on_read_link(inode, target == nullptr);
    if (target) {
      proxy.counters.prefetches_used += std::exchange(inode.file_state->prefetched, false);
      return target->bytes;
    }
  }
  return proxy.execute(
      {{Operand::kInode, ino}}, [&proxy, ino](Request& request) -> Result<std::string> {
        const std::string target = TRY(proxy.source->read_link(request.locations[0]));
        const Lock lock(proxy.mutex);
        proxy.cache.store_contents(proxy.inode(ino), target, request.since);
        return target;
      });
}

void ProxyFilesystem::drop_cached(std::string_view path) {
  ProxyState& proxy = *proxy_;
  std::vector<Ino> referenced;
  {
    const Lock lock(proxy.mutex);
    CachedInode* inode = &proxy.cache.inodes.root();
    const std::vector<std::string_view> names = split(path, '/');
    for (const std::string_view& name : names) {
      if (name == "." || !inode->dir_state) continue;
      const DirState::Dentry* child = InodeTable::child(*inode, name);
      // The name may have been added or removed, so its directory's listing is invalid too.
      if (&name == &names.back() || child == nullptr) proxy.cache.invalidate_name(*inode, name);
      if (child == nullptr) return;
      if (!child->inode->exists()) return proxy.cache.invalidate_name(*inode, name);
      inode = child->inode;
    }
    referenced = proxy.cache.invalidate_subtree(*inode);
  }
  const BlockingScope blocking;
  for (const Ino ino : referenced) proxy.changes.raise({Change::Kind::kContents, ino});
}

}  // namespace bigdir::proxy
