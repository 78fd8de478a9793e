#include "base/interrupt.h"
#include "server/fuse/calling_thread.h"
#include "server/fuse/dispatcher.h"
#include "server/fuse/holes.h"
#include "server/fuse/operations.h"
#include "server/fuse/raw_request.h"
#include "server/fuse/request.h"
#include "server/fuse/set_id.h"

namespace bigdir::fuse {
namespace {

// Null unless the filesystem is a shared one: no other sees an OPEN.
OpenFile* open_file_of(const fuse_file_info* info) { return Handles<OpenFile>::get(info->fh); }

Status on_read(Request& request, fuse_ino_t ino, size_t size, off_t offset, fuse_file_info* info) {
  const BulkScope bulk(size);
  OpenFile* file = open_file_of(info);
  const Buffer buffer(size);
  const std::span<char> into = buffer.bytes();
  request.context.kernel_inodes.note_pages(Ino{ino});
  const size_t count =
      TRY(file != nullptr ? file->read(offset, into) : request.fs.read(Ino{ino}, offset, into));
  request.reply(fuse_reply_buf, into.data(), count);
  return {};
}

Status sync_file(Request& request, Ino ino, OpenFile* file, bool data_only) {
  return file != nullptr ? file->sync(data_only) : request.fs.sync(ino);
}

Result<size_t> write_clearing_set_id(Request& request, Ino ino, std::string_view bytes,
                                     uint64_t offset, const fuse_file_info* info) {
  OpenFile* file = open_file_of(info);
  // Every write of a caller without privileges asks for this, and hardly any file has the bits.
  if (file == nullptr && RawRequest::clears_set_id()) {
    Result<size_t> count = request.fs.write_unless_set_id(ino, offset, bytes);
    if (count.code() != EPERM) return count;
  }
  TRY(clear_set_id_for_write(request, ino));
  if (file == nullptr) return request.fs.write(ino, offset, bytes);
  return (info->flags & O_APPEND) != 0 ? file->append(bytes) : file->write(offset, bytes);
}

Result<size_t> write_for_caller(Request& request, Ino ino, std::string_view bytes, uint64_t offset,
                                const fuse_file_info* info) {
  // The kernel keeps only whole pages of a write.
  if (bytes.size() >= kPageBytes) {
    const bool is_write_only = (info->flags & O_ACCMODE) == O_WRONLY;
    request.context.kernel_inodes.note_pages(ino, is_write_only ? request.thread() : 0);
  }
  OpenFile* file = open_file_of(info);
  const size_t count = TRY(write_clearing_set_id(request, ino, bytes, offset, info));
  // The kernel follows a write with FSYNC only if it went through the page cache, or is waited for.
  const bool is_direct = (info->flags & O_DIRECT) != 0 ||
                         (file != nullptr && file->page_policy() == PagePolicy::kBypass);
  if (is_direct && (info->flags & O_DSYNC) != 0) {
    Dispatcher::ignore_caught_signals();
    TRY(sync_file(request, ino, file, (info->flags & O_SYNC) != O_SYNC));
  }
  return count;
}

bool may_pass(const Error& error) {
  return error.is(Error::kOutage, Error::kTimedOut) ||
         (error.is(Error::kPosix) && error.code() == EIO);
}

// These bytes have been accepted, and this is their only chance, so it outlasts any outage.
Result<size_t> write_dirty_pages(Context& context, Ino ino, std::string_view bytes, uint64_t offset,
                                 OpenFile* file) {
  if (file != nullptr) return file->write(offset, bytes);
  // The kernel sends the mtime alongside, in no fixed order, unless we have asked for the pages.
  const bool keeps_mtime = context.gathers_writes() && !context.dirty_pages.is_collecting(ino);
  while (!context.has_given_up) {
    Result<size_t> count = keeps_mtime ? context.fs.write_keeping_mtime(ino, offset, bytes)
                                       : context.fs.write(ino, offset, bytes);
    if (count.ok() || !may_pass(count.error())) return count;
    if (context.ending) {
      context.has_given_up = true;
      return count;
    }
    Environment::system().sleep(kInterruptPollGap);
  }
  return Error(EIO, "the store did not answer before the mount ended");
}

// The kernel counts its pages as written whatever the count, so they must not fall short.
Result<size_t> write_all_dirty_pages(Context& context, Ino ino, std::string_view bytes,
                                     uint64_t offset, OpenFile* file) {
  for (size_t done = 0; done < bytes.size();) {
    Result<size_t> count = write_dirty_pages(context, ino, bytes.substr(done), offset + done, file);
    if (count.ok() && *count == 0) count = Error(EIO);
    if (!count.ok()) context.dirty_pages.note_loss(bytes.size() - done, count.error());
    done += TRY(std::move(count));
  }
  return bytes.size();
}

Status on_write(Request& request, fuse_ino_t ino, const char* data, size_t size, off_t offset,
                fuse_file_info* info) {
  const BulkScope bulk(size);
  const std::string_view bytes(data, size);
  const size_t count =
      TRY(info->writepage != 0
              ? write_all_dirty_pages(request.context, Ino{ino}, bytes, offset, open_file_of(info))
              : write_for_caller(request, Ino{ino}, bytes, offset, info));
  request.reply(fuse_reply_write, count);
  return {};
}

// The kernel neither syncs after a copy nor says that the target is open with O_SYNC. Where that
// may be so, or finding out would cost more than the copy saves, it is left to read and write.
bool is_for_kernel_to_copy(const Request& request, uint64_t length) {
  constexpr uint64_t kSmallCopyBytes = 32 * kKiB;
  return length <= kSmallCopyBytes || request.context.dirsync || may_have_synchronous_file(request);
}

Status on_copy_file_range(Request& request, fuse_ino_t from, off_t from_offset,
                          fuse_file_info* from_info, fuse_ino_t to, off_t to_offset,
                          fuse_file_info* to_info, size_t length, int /*flags*/) {
  if (is_for_kernel_to_copy(request, length)) return Error(EOPNOTSUPP);
  // The reply has 32 bits for its count, and a hole of any length can be copied at once.
  const CopyRange range{static_cast<uint64_t>(from_offset), static_cast<uint64_t>(to_offset),
                        std::min<uint64_t>(length, kGiB)};
  TRY(clear_set_id_for_range(request, Ino{to}));
  const BulkScope bulk(range.length);
  OpenFile* file = open_file_of(from_info);
  const uint64_t count = TRY(file != nullptr ? file->copy_range(*open_file_of(to_info), range)
                                             : request.fs.copy_range(Ino{from}, Ino{to}, range));
  request.reply(fuse_reply_write, count);
  return {};
}

Status on_fallocate(Request& request, fuse_ino_t ino, int mode, off_t offset, off_t length,
                    fuse_file_info* info) {
  TRY(clear_set_id_for_range(request, Ino{ino}));
  OpenFile* file = open_file_of(info);
  return file != nullptr ? file->fallocate(mode, offset, length)
                         : request.fs.fallocate(Ino{ino}, mode, offset, length);
}

Status on_lseek(Request& request, fuse_ino_t ino, off_t offset, int whence, fuse_file_info* info) {
  if (offset < 0) return Error(ENXIO);
  const HoleFinder finder{request.context, Ino{ino}, open_file_of(info)};
  const uint64_t found = TRY(finder.seek(offset, whence == SEEK_HOLE ? Seek::kHole : Seek::kData));
  request.reply(fuse_reply_lseek, static_cast<off_t>(found));
  return {};
}

Status on_fsync(Request& request, fuse_ino_t ino, int data_only, fuse_file_info* info) {
  return sync_file(request, Ino{ino}, open_file_of(info), data_only != 0);
}

}  // namespace

void add_content_operations(fuse_lowlevel_ops& operations) {
  operations.read = handle<on_read>;
  operations.write = handle<on_write>;
  operations.copy_file_range = handle<on_copy_file_range>;
  operations.fallocate = handle<on_fallocate>;
  operations.lseek = handle<on_lseek>;
  operations.fsync = handle<on_fsync>;
}

}  // namespace bigdir::fuse
