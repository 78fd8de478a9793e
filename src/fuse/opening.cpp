#include "fuse/operations.h"
#include "fuse/request.h"

namespace bigdir::fuse {
namespace {

void adopt(Request& request, std::unique_ptr<OpenFile> file, fuse_file_info& info) {
  info.keep_cache = file->page_policy() == PagePolicy::kKeep ? 1 : 0;
  info.direct_io = file->page_policy() == PagePolicy::kBypass ? 1 : 0;
  info.fh = request.context.files.add(std::move(file));
}

Status on_open(Request& request, fuse_ino_t ino, fuse_file_info* info) {
  adopt(request, TRY(request.fs.open(Ino{ino}, info->flags)), *info);
  if (!request.reply(fuse_reply_open, info)) request.context.files.remove(info->fh);
  return {};
}

Status on_create(Request& request, fuse_ino_t dir, const char* name, mode_t mode,
                 fuse_file_info* info) {
  CreatedFile created = TRY(request.fs.create(request.caller(), Ino{dir}, name, mode, info->flags));
  adopt(request, std::move(created.file), *info);
  if (!request.reply_entry(created.attr, info)) request.context.files.remove(info->fh);
  return {};
}

Status on_flush(Request& /*request*/, fuse_ino_t /*ino*/, fuse_file_info* info) {
  return Handles<OpenFile>::get(info->fh)->flush(LockOwner{info->lock_owner});
}

Status on_release(Request& request, fuse_ino_t /*ino*/, fuse_file_info* info) {
  request.context.files.remove(info->fh);
  return {};
}

}  // namespace

void add_open_operations(fuse_lowlevel_ops& operations) {
  operations.open = handle<on_open>;
  operations.create = handle<on_create>;
  operations.flush = handle<on_flush>;
  operations.release = handle<on_release>;
}

}  // namespace bigdir::fuse
