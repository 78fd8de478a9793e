#include <fcntl.h>

#include "server/fuse/dirsync.h"
#include "server/fuse/file.h"
#include "server/fuse/operations.h"
#include "server/fuse/request.h"
#include "server/fuse/set_id.h"

namespace bigdir::fuse {
namespace {

// Without a file, the reply has the flags that the kernel assumes when it sends no OPEN.
void set_handle(Request& request, std::unique_ptr<OpenFile> file, fuse_file_info& info) {
  if (file == nullptr) {
    info.keep_cache = 1;
    return;
  }
  info.keep_cache = file->page_policy() == PagePolicy::kKeep ? 1 : 0;
  info.direct_io = file->page_policy() == PagePolicy::kBypass ? 1 : 0;
  info.fh = request.context.files.add(std::move(file));
}

Status on_open(Request& request, fuse_ino_t ino, fuse_file_info* info) {
  if ((info->flags & O_TRUNC) != 0) TRY(clear_set_id_for_range(request, Ino{ino}));
  set_handle(request, TRY(request.fs.open(kKernelCaller, Ino{ino}, info->flags)), *info);
  if (!request.reply(fuse_reply_open, info).ok()) request.context.files.remove(info->fh);
  return {};
}

// See RawRequest.
bool is_unnamed(const fuse_file_info& info) { return (info.flags & O_TMPFILE) == O_TMPFILE; }

// A descriptor that can only write cannot be mapped, so it needs no cache. Its writes then save the
// GETXATTR for capabilities, and a copy.
bool writes_directly(const Context& context, const fuse_file_info& info) {
  return (info.flags & O_ACCMODE) == O_WRONLY && !is_unnamed(info) && !context.traits.opens_files &&
         !context.has_writeback_cache() &&
         context.protocol_minor >= kFirstProtocolThatDropsOverwrittenPages;
}

Status on_create(Request& request, fuse_ino_t dir, const char* name, mode_t mode,
                 fuse_file_info* info) {
  if (const auto file = request.handed_over(Ino{dir}, name, /*creates=*/true)) {
    set_handle(request, nullptr, *info);
    return request.reply_entry(TRY(*file), info);
  }
  mode = TRY(clear_set_gid_for_new_file(request, Ino{dir}, mode));
  Result<CreatedFile> made =
      request.fs.create(request.caller(), {Ino{dir}, name}, {mode}, info->flags);
  if (!made.ok()) return request.refusal_of_new_name(made.error());
  CreatedFile created = made.take();
  if (!is_unnamed(*info)) TRY(sync_new_name(request, {Ino{dir}, name, created.attr.ino}));
  set_handle(request, std::move(created.file), *info);
  if (writes_directly(request.context, *info)) {
    info->direct_io = 1;
    info->fh = kDirectHandle;
  }
  if (!request.reply_entry(created.attr, info).ok()) request.context.files.remove(info->fh);
  return {};
}

Status on_flush(Request& /*request*/, fuse_ino_t /*ino*/, fuse_file_info* info) {
  return Handles<OpenFile>::get(info->fh)->flush(LockOwner{info->lock_owner});
}

Status on_release(Request& request, fuse_ino_t /*ino*/, fuse_file_info* info) {
  request.context.files.remove(info->fh);
  return {};
}

// With no handler, libfuse would accept each OPEN, and the kernel would keep sending them. After
// this it sends no RELEASE either, not even for a CREATE.
void decline_open(fuse_req_t request, fuse_ino_t /*ino*/, fuse_file_info* /*info*/) {
  fuse_reply_err(request, ENOSYS);
}

}  // namespace

void add_open_operations(fuse_lowlevel_ops& operations, const Traits& traits) {
  operations.create = handle<on_create>;
  if (!traits.opens_files) {
    operations.open = decline_open;
    return;
  }
  operations.open = handle<on_open>;
  operations.flush = handle<on_flush>;
  operations.release = handle<on_release>;
}

}  // namespace bigdir::fuse
