#include <numeric>

#include "server/fuse/operations.h"
#include "server/fuse/request.h"
#include "server/fuse/set_id.h"

namespace bigdir::fuse {
namespace {

Time time_of(const timespec& time) { return {time.tv_sec, static_cast<uint32_t>(time.tv_nsec)}; }

AttrChange change_of(const struct stat& wanted, int fields) {
  const auto has = [&](int field) { return (fields & field) != 0; };
  AttrChange change;
  if (has(FUSE_SET_ATTR_MODE)) change.mode = wanted.st_mode & ALLPERMS;
  if (has(FUSE_SET_ATTR_UID)) change.uid = wanted.st_uid;
  if (has(FUSE_SET_ATTR_GID)) change.gid = wanted.st_gid;
  if (has(FUSE_SET_ATTR_SIZE)) change.size = wanted.st_size;
  if (has(FUSE_SET_ATTR_ATIME)) change.atime = time_of(wanted.st_atim);
  if (has(FUSE_SET_ATTR_MTIME)) change.mtime = time_of(wanted.st_mtim);
  if (has(FUSE_SET_ATTR_CTIME)) change.ctime = time_of(wanted.st_ctim);
  if (has(FUSE_SET_ATTR_ATIME_NOW)) change.atime = kTimeNow;
  if (has(FUSE_SET_ATTR_MTIME_NOW)) change.mtime = kTimeNow;
  return change;
}

Status on_getattr(Request& request, fuse_ino_t ino, fuse_file_info* /*file*/) {
  Context& context = request.context;
  if (context.has_bypass_clients()) {
    if (const auto made_up = context.bypass->made_up_attr(Ino{ino}))
      return request.reply_attr(*made_up);
    context.bypass->note_directory_read(Ino{ino});
  }
  Attr attr = TRY(request.fs.get_attr(Ino{ino}));
  if (attr.type() == FileType::kRegular) context.kernel_inodes.note_stat(Ino{ino});
  if (context.may_hide_blocks(attr)) {
    context.dirty_pages.write_back(Ino{ino});
    attr = TRY(request.fs.get_attr(Ino{ino}));
  }
  return request.reply_attr(attr, /*is_getattr=*/true);
}

// A later write-back of mapped pages would overwrite the mtime. With the writeback cache, the
// kernel prevents that itself. A thread that has only written the file, as tar does, has not mapped
// it.
void write_back_before_setting_mtime(Request& request, Ino ino) {
  Context& context = request.context;
  const KernelInodes::Pages pages = context.kernel_inodes.pages_of(ino);
  const bool is_copy = pages.sole_writer != 0 && pages.sole_writer == request.thread();
  if (pages.any && !is_copy && !context.has_writeback_cache()) context.dirty_pages.write_back(ino);
}

Status on_setattr(Request& request, fuse_ino_t ino, struct stat* wanted, int fields,
                  fuse_file_info* /*file*/) {
  AttrChange change = change_of(*wanted, fields);
  if (change.mtime && change.mtime != kTimeNow && !change.size) {
    write_back_before_setting_mtime(request, Ino{ino});
  }
  TRY(clear_set_id_for_change(request, Ino{ino}, change));
  return request.reply_attr(TRY(request.fs.set_attr(kKernelCaller, Ino{ino}, change)));
}

// The kernel asks only where it does not check permissions itself.
Status on_access(Request& request, fuse_ino_t ino, int mask) {
  return request.fs.access(kKernelCaller, Ino{ino}, mask);
}

Status on_statfs(Request& request, fuse_ino_t ino) {
  const Usage usage = TRY(request.fs.usage_at(Ino{ino}));
  struct statvfs figures{};
  // A mounted directory may count in smaller blocks.
  const uint64_t unit = request.context.traits.opens_files
                            ? std::gcd(kPageBytes, usage.total_bytes | usage.free_bytes)
                            : kPageBytes;
  figures.f_bsize = figures.f_frsize = unit;
  figures.f_blocks = usage.total_bytes / unit;
  figures.f_bfree = figures.f_bavail = usage.free_bytes / unit;
  figures.f_files = usage.inodes;
  figures.f_ffree = usage.free_inodes;
  figures.f_namemax = kMaxNameBytes;
  return request.reply(fuse_reply_statfs, &figures);
}

Status on_ioctl(Request& request, fuse_ino_t /*ino*/, unsigned command, void* /*address*/,
                fuse_file_info* /*file*/, unsigned flags, const void* in, size_t in_bytes,
                size_t /*out_bytes*/) {
  if ((flags & FUSE_IOCTL_DIR) == 0) return Error(ENOTTY);
  const Context& context = request.context;
  const std::string_view argument(static_cast<const char*>(in), in_bytes);
  Status outcome = context.on_ioctl({request.thread(), request.caller().uid, command, argument});
  if (outcome.code() == ENOTTY && context.bypass != nullptr) {
    outcome = context.bypass->control(request.thread(), command, argument);
  }
  TRY(outcome);
  return request.reply(fuse_reply_ioctl, 0, nullptr, 0);
}

}  // namespace

void add_attribute_operations(fuse_lowlevel_ops& operations) {
  operations.getattr = handle<on_getattr>;
  operations.setattr = handle<on_setattr>;
  operations.access = handle<on_access>;
  operations.ioctl = handle<on_ioctl>;
  operations.statfs = handle<on_statfs>;
}

}  // namespace bigdir::fuse
