#include <cstdio>

#include "server/fuse/dirsync.h"
#include "server/fuse/operations.h"
#include "server/fuse/request.h"
#include "server/fuse/set_id.h"

namespace bigdir::fuse {
namespace {

Status reply_new_name(Request& request, fuse_ino_t dir, const char* name, const Attr& attr) {
  TRY(sync_new_name(request, {Ino{dir}, name, attr.ino}));
  return request.reply_entry(attr);
}

Status make(Request& request, fuse_ino_t dir, const char* name, const NewInode& what) {
  const Result<Attr> made = request.fs.make(request.caller(), {Ino{dir}, name}, what);
  if (!made.ok()) return request.refusal_of_new_name(made.error());
  return reply_new_name(request, dir, name, *made);
}

// Unlike ENOENT, this is cached by the kernel. The bypass leaves such a name to the kernel to fill.
Status reply_negative_entry(Request& request, Ino dir, std::string_view name) {
  Context& context = request.context;
  fuse_entry_param entry{.ino = 0, .entry_timeout = kForeverSeconds};
  if (context.traits.read_only) return request.reply(fuse_reply_entry, &entry);
  entry.entry_timeout = kShortEntryTimeout.count();
  const Duration noted_at = context.invalidator.negative_entries().add(dir, name);
  if (context.has_bypass_clients()) {
    // It may have filled the name before it could see that.
    const Result<Attr> found = request.fs.lookup(kKernelCaller, dir, name);
    if (found.code() != ENOENT) return request.reply_entry(TRY(found));
    // The kernel's entry must not outlive the record of it.
    const Duration waited = Environment::system().uptime() - noted_at;
    if (waited > (kShortEntryLife - kShortEntryTimeout) / 2) return found.error();
  }
  return request.reply(fuse_reply_entry, &entry);
}

// A name stays missing for as long as the state does. Only attributes tell how long that is.
Status reply_negative_entry_of_follower(Request& request, Ino dir, std::string_view name) {
  const Duration left = TRY(request.fs.get_attr(dir)).lifetime.left;
  const Duration expiry = Environment::system().uptime() + left;
  const Result<Attr> found = request.fs.lookup(kKernelCaller, dir, name);
  if (found.code() != ENOENT) return request.reply_entry(TRY(found));
  const std::chrono::duration<double> timeout = expiry - Environment::system().uptime();
  const fuse_entry_param entry{.ino = 0, .entry_timeout = std::max(timeout.count(), 0.0)};
  return request.reply(fuse_reply_entry, &entry);
}

Status on_lookup(Request& request, fuse_ino_t dir, const char* bytes) {
  const std::string_view name = bytes;
  // The kernel looks up "." and ".." only to resolve a file handle, and the path to it.
  if (name == ".") return request.reply_entry(TRY(request.fs.lookup_number(Ino{dir})));
  if (name == "..")
    return request.reply_entry(TRY(request.fs.lookup(kKernelCaller, Ino{dir}, name)));
  if (const auto file = request.handed_over(Ino{dir}, name, /*creates=*/false)) {
    return request.reply_entry(TRY(*file));
  }
  Result<Attr> found = request.fs.lookup(kKernelCaller, Ino{dir}, name);
  if (found.is(Error::kDamage)) found = request.fs.lookup_damaged(kKernelCaller, Ino{dir}, name);
  if (found.ok()) {
    request.context.advisor.looked_up(Ino{dir}, found->type());
    return request.reply_entry(*found, nullptr, Ino{dir}, name);
  }
  const CachePolicy policy = request.context.traits.cache_policy;
  if (found.code() != ENOENT || policy == CachePolicy::kCloseToOpen) return found.error();
  if (policy == CachePolicy::kRevalidate)
    return reply_negative_entry_of_follower(request, Ino{dir}, name);
  return reply_negative_entry(request, Ino{dir}, name);
}

Status on_batch_forget(Request& request, size_t count, fuse_forget_data* items) {
  // Each may free a file that has lost its last name.
  const LongWorkScope long_work(count * kKiB);
  const bool has_versions = request.context.traits.cache_policy == CachePolicy::kRevalidate;
  for (const fuse_forget_data& item : std::span(items, count)) {
    if (has_versions) request.context.versions.forget(Ino{item.ino});
    request.context.kernel_inodes.forget(Ino{item.ino}, item.nlookup);
    request.fs.forget(Ino{item.ino}, item.nlookup);
  }
  return request.reply_nothing();
}

Status on_forget(Request& request, fuse_ino_t ino, uint64_t lookups) {
  fuse_forget_data item{ino, lookups};
  return on_batch_forget(request, 1, &item);
}

Status on_mknod(Request& request, fuse_ino_t dir, const char* name, mode_t mode, dev_t device) {
  mode = TRY(clear_set_gid_for_new_file(request, Ino{dir}, mode));
  return make(request, dir, name, {.mode = mode, .device = device});
}

Status on_mkdir(Request& request, fuse_ino_t dir, const char* name, mode_t mode) {
  return make(request, dir, name, {.mode = S_IFDIR | mode});
}

Status on_symlink(Request& request, const char* target, fuse_ino_t dir, const char* name) {
  return make(request, dir, name, {.mode = S_IFLNK | 0777, .symlink_target = target});
}

Status on_link(Request& request, fuse_ino_t ino, fuse_ino_t dir, const char* name) {
  return reply_new_name(request, dir, name,
                        TRY(request.fs.link(kKernelCaller, Ino{ino}, {Ino{dir}, name})));
}

Status on_unlink(Request& request, fuse_ino_t dir, const char* name) {
  const ChangedName removed = before_change(request, Ino{dir}, name);
  TRY(request.fs.unlink(kKernelCaller, Ino{dir}, name));
  return sync_names(request, {removed});
}

Status on_rmdir(Request& request, fuse_ino_t dir, const char* name) {
  const ChangedName removed = before_change(request, Ino{dir}, name);
  TRY(request.fs.rmdir(kKernelCaller, Ino{dir}, name));
  return sync_names(request, {removed});
}

Result<RenameMode> rename_mode_of(unsigned flags) {
  if (flags == 0) return RenameMode::kReplace;
  if (flags == RENAME_NOREPLACE) return RenameMode::kNoReplace;
  if (flags == RENAME_EXCHANGE) return RenameMode::kExchange;
  return Error(EINVAL);
}

Status on_rename(Request& request, fuse_ino_t from_dir, const char* from_name, fuse_ino_t to_dir,
                 const char* to_name, unsigned flags) {
  const RenameMode mode = TRY(rename_mode_of(flags & ~RENAME_WHITEOUT));
  const ChangedName from = before_change(request, Ino{from_dir}, from_name);
  const ChangedName to = before_change(request, Ino{to_dir}, to_name);
  const bool whiteout = (flags & RENAME_WHITEOUT) != 0;
  TRY(request.fs.rename(request.caller(),
                        {Ino{from_dir}, from_name, Ino{to_dir}, to_name, mode, whiteout}));
  return sync_names(request, {from, to});
}

Status on_readlink(Request& request, fuse_ino_t ino) {
  const std::string target = TRY(request.fs.read_link(Ino{ino}));
  return request.reply(fuse_reply_readlink, target.c_str());
}

}  // namespace

void add_name_operations(fuse_lowlevel_ops& operations) {
  operations.lookup = handle<on_lookup>;
  operations.forget = handle<on_forget>;
  operations.forget_multi = handle<on_batch_forget>;
  operations.mknod = handle<on_mknod>;
  operations.mkdir = handle<on_mkdir>;
  operations.symlink = handle<on_symlink>;
  operations.link = handle<on_link>;
  operations.unlink = handle<on_unlink>;
  operations.rmdir = handle<on_rmdir>;
  operations.rename = handle<on_rename>;
  operations.readlink = handle<on_readlink>;
}

}  // namespace bigdir::fuse
