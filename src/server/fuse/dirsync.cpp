#include "server/fuse/dirsync.h"

#include "server/fuse/dispatcher.h"

namespace bigdir::fuse {

ChangedName before_change(Request& request, Ino dir, std::string_view name) {
  if (!request.context.dirsync) return {dir, name};
  const Result<Attr> found = request.fs.lookup(kKernelCaller, dir, name);
  if (!found.ok()) return {dir, name};
  request.fs.forget(found->ino, 1);
  return {dir, name, found->ino};
}

Status sync_names(Request& request, std::initializer_list<ChangedName> names) {
  if (!request.context.dirsync) return {};
  Dispatcher::ignore_caught_signals();
  Status synced;
  for (Ino previous = kNoIno; const ChangedName& name : names) {
    if (synced.ok() && std::exchange(previous, name.dir) != name.dir)
      synced = request.fs.sync(name.dir);
  }
  if (synced.ok()) return synced;
  CacheInvalidator& kernel = request.context.invalidator;
  for (const auto& [dir, name, file] : names) {
    kernel.invalidate({Change::Kind::kEntry, dir, name});
    kernel.invalidate({Change::Kind::kAttributes, dir});
    if (file != kNoIno) kernel.invalidate({Change::Kind::kAttributes, file});
  }
  return synced;
}

Status sync_new_name(Request& request, const ChangedName& name) {
  Status synced = sync_names(request, {name});
  if (!synced.ok()) request.fs.forget(name.file, 1);
  return synced;
}

}  // namespace bigdir::fuse
