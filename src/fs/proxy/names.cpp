#include "fs/proxy/pins.h"
#include "fs/proxy/proxy_filesystem.h"

namespace bigdir::proxy {
namespace {

// A change that failed may have been half done, or may have failed because the cache is wrong.
template <class T>
Result<T> invalidate_on_error(ProxyState& proxy, Ino dir, std::string_view name, Result<T> result) {
  if (!result.ok()) {
    const Lock lock(proxy.mutex);
    proxy.cache.invalidate_name(proxy.inode(dir), name);
  }
  return result;
}

// git tries to remove a directory after each of its files. That says nothing against the listing of
// the directory above, nor against its own if that has entries.
Error note_not_empty(ProxyState& proxy, Ino dir, std::string_view name) {
  const Lock lock(proxy.mutex);
  const DirState::Dentry* child = InodeTable::child(proxy.inode(dir), name);
  if (child == nullptr || !child->inode->dir_state) {
    proxy.cache.invalidate_name(proxy.inode(dir), name);
  } else if (const auto scan = proxy.cache.fresh_scan(*child->inode); scan && scan->is_empty()) {
    proxy.cache.invalidate_listings(*child->inode);
  }
  return Error(ENOTEMPTY);
}

// The request's first operand is the name.
Result<Attr> finish_making(ProxyState& proxy, Request& request, Ino dir, std::string_view name,
                           Status made) {
  const Result<SourceAttr> found =
      made.ok() ? proxy.source->stat(request.locations[0]) : made.error();
  TRY(invalidate_on_error(proxy, dir, name, found));
  const Lock lock(proxy.mutex);
  CachedInode& inode = proxy.cache.created(proxy.inode(dir), name, *found, request.since);
  const bool is_listable = inode.dir_state && (inode.attr.mode & S_IRUSR) != 0;
  if (is_listable) proxy.cache.created_empty(inode, request.since);
  return proxy.reply_and_retain(request, inode, request.since.expires);
}

// Listings in progress must learn which inode a rename moves, and whether its new name existed. So
// this caches the name, and keeps its inode from being evicted until the request ends.
void retain_name(ProxyState& proxy, Request& request, size_t operand, Ino dir,
                 std::string_view name) {
  {
    const Lock lock(proxy.mutex);
    const DirState::Dentry* child = InodeTable::child(proxy.inode(dir), name);
    if (child != nullptr && proxy.cache.now() < child->expires) {
      proxy.cache.inodes.retain(*child->inode);
      return request.retained.push_back(child->inode->ino());
    }
    if (child == nullptr && proxy.cache.is_absent(proxy.inode(dir), name)) return;
  }
  if (proxy.fetch_name(request, operand, dir, name).ok()) {
    request.retained.push_back(std::exchange(request.referenced_for_caller, kNoIno));
  }
}

CreatedFile reply_with_file(ProxyState& proxy, Request& request, CachedInode& inode, int flags,
                            std::shared_ptr<SourceFile> file) REQUIRES(proxy.mutex) {
  // Saves the first write a round trip. An empty file has no use for capabilities.
  if (inode.attr.size == 0) proxy.cache.assume_no_capability(inode);
  std::unique_ptr<OpenFile> opened = adopt_file(proxy, inode, flags, std::move(file));
  Attr attr = proxy.reply_and_retain(request, inode, request.since.expires);
  // Otherwise the rename that often follows would cost a lookup. The first write ends the
  // attributes' lifetime in the kernel, but not the name's.
  constexpr Duration kNewNameLifetime = std::chrono::seconds(1);
  if (inode.attr.size == 0)
    attr.lifetime.left = std::min(kNewNameLifetime, proxy.options.stale / 2);
  return {attr, std::move(opened)};
}

}  // namespace

Result<Attr> ProxyFilesystem::make(const Caller& caller, const Destination& to,
                                   const NewInode& what) {
  TRY(check_writable());
  ProxyState& proxy = *proxy_;
  return proxy.execute(
      {{Operand::kNameChange, to.dir, to.name}},
      [=, &proxy, umask = caller.umask, dir = to.dir, name = std::string(to.name), mode = what.mode,
       device = what.device, target = std::string(what.symlink_target)](Request& request) {
        const Status made = proxy.source->make(request.locations[0], {mode, device, target}, umask);
        return finish_making(proxy, request, dir, name, made);
      });
}

Result<CreatedFile> ProxyFilesystem::create(const Caller& caller, const Destination& to,
                                            const NewInode& what, int flags) {
  const uint32_t mode = what.mode;
  TRY(check_writable());
  if ((flags & O_TMPFILE) == O_TMPFILE) return create_unnamed(to.dir, mode, caller.umask, flags);
  ProxyState& proxy = *proxy_;
  return proxy.execute(
      {{Operand::kNameChange, to.dir, to.name}},
      [=, &proxy, umask = caller.umask, dir = to.dir,
       name = std::string(to.name)](Request& request) -> Result<CreatedFile> {
        auto file = proxy.source->open(request.locations[0], flags | O_CREAT, mode, umask);
        Result<SourceAttr> found = file.ok() ? (*file)->stat() : file.error();
        if (found.ok() && !S_ISREG(found->mode)) found = Error(Error::kStale);
        TRY(invalidate_on_error(proxy, dir, name, found));
        const Lock lock(proxy.mutex);
        CachedInode& inode = proxy.cache.created(proxy.inode(dir), name, *found, request.since);
        if ((flags & O_TRUNC) != 0) proxy.cache.modified(inode);
        return reply_with_file(proxy, request, inode, flags, file.take());
      });
}

Result<CreatedFile> ProxyFilesystem::create_unnamed(Ino dir, uint32_t mode, uint32_t umask,
                                                    int flags) {
  ProxyState& proxy = *proxy_;
  return proxy.execute(
      {{Operand::kInode, dir}}, [=, &proxy](Request& request) -> Result<CreatedFile> {
        auto file = TRY(proxy.source->open_unnamed(request.locations[0], flags, mode, umask));
        const SourceAttr found = TRY(file->stat());
        const Lock lock(proxy.mutex);
        CachedInode& inode = proxy.cache.inodes.add(found);
        inode.removed_here = true;
        return reply_with_file(proxy, request, inode, flags, std::move(file));
      });
}

Result<Attr> ProxyFilesystem::link(const Caller& /*caller*/, Ino ino, const Destination& to) {
  TRY(check_writable());
  ProxyState& proxy = *proxy_;
  return proxy.execute({{Operand::kNameChange, to.dir, to.name}, {Operand::kInode, ino}},
                       [=, &proxy, dir = to.dir, name = std::string(to.name)](Request& request) {
                         const Status made =
                             proxy.source->link(request.locations[1], request.locations[0]);
                         {
                           const Lock lock(proxy.mutex);
                           proxy.cache.modified(proxy.inode(ino));
                           request.since = proxy.cache.begin_fetch();
                         }
                         return finish_making(proxy, request, dir, name, made);
                       });
}

Status ProxyFilesystem::remove_name(Ino dir, std::string_view name, bool directory) {
  TRY(check_writable());
  ProxyState& proxy = *proxy_;
  return proxy.execute({{Operand::kNameChange, dir, name}},
                       [=, &proxy, name = std::string(name)](Request& request) -> Status {
                         const NamePin pin(proxy, dir, name);
                         const Status removed =
                             proxy.source->remove(request.locations[0], directory);
                         if (removed.code() == ENOTEMPTY) return note_not_empty(proxy, dir, name);
                         TRY(invalidate_on_error(proxy, dir, name, removed));
                         const Lock lock(proxy.mutex);
                         proxy.cache.removed(proxy.inode(dir), name, request.since);
                         return {};
                       });
}

Status ProxyFilesystem::rename(const Caller& /*caller*/, const Rename& rename) {
  TRY(check_writable());
  ProxyState& proxy = *proxy_;
  return proxy.execute(
      {{Operand::kNameChange, rename.from_dir, rename.from_name},
       {Operand::kNameChange, rename.to_dir, rename.to_name}},
      [&proxy, from_dir = rename.from_dir, from_name = std::string(rename.from_name),
       to_dir = rename.to_dir, to_name = std::string(rename.to_name), mode = rename.mode,
       whiteout = rename.whiteout](Request& request) -> Status {
        retain_name(proxy, request, 0, from_dir, from_name);
        retain_name(proxy, request, 1, to_dir, to_name);
        std::optional<NamePin> pin;
        if (mode == RenameMode::kReplace) pin.emplace(proxy, to_dir, to_name);
        const Status moved =
            proxy.source->rename(request.locations[0], request.locations[1], mode, whiteout);
        TRY(invalidate_on_error(proxy, to_dir, to_name,
                                invalidate_on_error(proxy, from_dir, from_name, moved)));
        const Result<SourceAttr> left =
            whiteout ? proxy.source->stat(request.locations[0]) : Error(ENOENT);
        const Lock lock(proxy.mutex);
        proxy.cache.moved(proxy.inode(from_dir), from_name, proxy.inode(to_dir), to_name, mode,
                          request.since);
        if (left.ok()) {
          proxy.cache.created(proxy.inode(from_dir), from_name, *left, request.since);
        } else if (whiteout) {
          proxy.cache.invalidate_name(proxy.inode(from_dir), from_name);
        }
        return {};
      });
}

}  // namespace bigdir::proxy
