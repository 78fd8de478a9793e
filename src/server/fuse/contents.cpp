#include "base/interrupt.h"
#include "server/fuse/dispatcher.h"
#include "server/fuse/file.h"
#include "server/fuse/operations.h"
#include "server/fuse/raw_request.h"
#include "server/fuse/set_id.h"

namespace bigdir::fuse {
namespace {

Status on_read(Request& request, fuse_ino_t ino, size_t size, off_t offset, fuse_file_info* info) {
  const LongWorkScope long_work(size);
  const Buffer buffer(size);
  request.context.note_pages(Ino{ino});
  const size_t count = TRY(File(request, ino, info).read(offset, buffer.bytes()));
  return request.reply(fuse_reply_buf, buffer.bytes().data(), count);
}

Result<size_t> write_clearing_set_id(Request& request, const File& file, uint64_t offset,
                                     std::string_view bytes, int flags) {
  // Every unprivileged write asks for this, and hardly any file has the bits.
  if (RawRequest::clears_set_id()) {
    Result<size_t> count =
        request.fs.write(kKernelCaller, file.ino(), offset, bytes, WriteMode::kUnlessSetId);
    if (count.code() != EPERM) return count;
  }
  TRY(clear_set_id_for_write(request, file.ino()));
  return (flags & O_APPEND) != 0 ? file.append(offset, bytes) : file.write(offset, bytes);
}

Result<size_t> write_directly(Request& request, const File& file, uint64_t offset,
                              std::string_view bytes, int flags) {
  TRY(clear_capabilities_for_direct_write(request, file.ino()));
  return request.context.direct_writes.run({file.ino(), offset, bytes}, [&] {
    return write_clearing_set_id(request, file, offset, bytes, flags);
  });
}

Result<size_t> write_through(Request& request, const File& file, uint64_t offset,
                             std::string_view bytes, int flags) {
  // The kernel caches only the whole pages of a write.
  if (bytes.size() >= kPageBytes) {
    const bool is_write_only = (flags & O_ACCMODE) == O_WRONLY;
    request.context.note_pages(file.ino(), is_write_only ? request.thread() : 0);
  }
  return write_clearing_set_id(request, file, offset, bytes, flags);
}

Result<size_t> write_for_caller(Request& request, const File& file, uint64_t offset,
                                std::string_view bytes, int flags) {
  const auto write = file.is_direct() ? write_directly : write_through;
  const size_t count = TRY(write(request, file, offset, bytes, flags));
  // The kernel may send no FSYNC after a direct write, even with O_DSYNC.
  if ((flags & O_DSYNC) != 0 && ((flags & O_DIRECT) != 0 || file.bypasses_page_cache())) {
    Dispatcher::ignore_caught_signals();
    TRY(file.sync((flags & O_SYNC) != O_SYNC));
  }
  return count;
}

bool is_transient(const Error& error) {
  return error.is(Error::kOutage, Error::kTimedOut) ||
         (error.is(Error::kPosix) && error.code() == EIO);
}

// The kernel sends a dirty page only once, so this retries for as long as an outage lasts. The
// error of a mounted directory is final.
Result<size_t> write_dirty_pages(Context& context, const File& file, uint64_t offset,
                                 std::string_view bytes) {
  // The kernel sends the mtime separately, in no fixed order, unless we asked for the pages.
  const bool keeps_mtime =
      context.has_writeback_cache() && !context.dirty_pages.is_writing_back(file.ino());
  while (!context.writeback_abandoned) {
    Result<size_t> count = keeps_mtime ? context.fs.write(kKernelCaller, file.ino(), offset, bytes,
                                                          WriteMode::kKeepMtime)
                                       : file.write(offset, bytes);
    if (count.ok() || context.traits.opens_files || !is_transient(count.error())) return count;
    if (context.ending) {
      context.writeback_abandoned = true;
      return count;
    }
    Environment::system().sleep(kInterruptPollGap);
  }
  return Error(EIO, "the store did not answer before the mount ended");
}

// The kernel marks its pages clean whatever count is returned, so a short write would lose data.
Result<size_t> write_all_dirty_pages(Context& context, const File& file, uint64_t offset,
                                     std::string_view bytes) {
  const std::optional<std::string> merged =
      context.direct_writes.overlay({file.ino(), offset, bytes});
  if (merged) bytes = *merged;
  for (size_t done = 0; done < bytes.size();) {
    Result<size_t> count = write_dirty_pages(context, file, offset + done, bytes.substr(done));
    if (count.ok() && *count == 0) count = Error(EIO);
    if (!count.ok()) context.dirty_pages.note_loss(bytes.size() - done, count.error());
    done += TRY(std::move(count));
  }
  return bytes.size();
}

Status on_write(Request& request, fuse_ino_t ino, const char* data, size_t size, off_t offset,
                fuse_file_info* info) {
  const LongWorkScope long_work(size);
  const File file(request, ino, info);
  const size_t count = TRY(
      info->writepage != 0 ? write_all_dirty_pages(request.context, file, offset, {data, size})
                           : write_for_caller(request, file, offset, {data, size}, info->flags));
  return request.reply(fuse_reply_write, count);
}

// The kernel neither syncs after a copy nor says whether the target is open with O_SYNC. If it may
// be, or if the copy is too small to be worth checking, the kernel falls back to READ and WRITE.
bool is_for_kernel_to_copy(const Request& request, uint64_t length) {
  constexpr uint64_t kSmallCopyBytes = 32 * kKiB;
  return length <= kSmallCopyBytes || request.context.dirsync ||
         request.may_have_synchronous_file();
}

Status on_copy_file_range(Request& request, fuse_ino_t from, off_t from_offset,
                          fuse_file_info* from_info, fuse_ino_t to, off_t to_offset,
                          fuse_file_info* to_info, size_t length, int /*flags*/) {
  if (is_for_kernel_to_copy(request, length)) return Error(EOPNOTSUPP);
  // The reply has 32 bits for its count, and a hole of any length can be copied at once.
  const CopyRange range{static_cast<uint64_t>(from_offset), static_cast<uint64_t>(to_offset),
                        std::min<uint64_t>(length, kGiB)};
  TRY(clear_set_id_for_range(request, Ino{to}));
  const LongWorkScope long_work(range.length);
  const File target(request, to, to_info);
  const uint64_t count = TRY(File(request, from, from_info).copy_range(target, range));
  return request.reply(fuse_reply_write, count);
}

Status on_fallocate(Request& request, fuse_ino_t ino, int mode, off_t offset, off_t length,
                    fuse_file_info* info) {
  TRY(clear_set_id_for_range(request, Ino{ino}));
  return File(request, ino, info).fallocate(mode, offset, length);
}

Status on_fsync(Request& request, fuse_ino_t ino, int data_only, fuse_file_info* info) {
  if (request.context.bypass != nullptr) TRY(request.context.bypass->take_write_failure(Ino{ino}));
  return File(request, ino, info).sync(data_only != 0);
}

}  // namespace

void add_content_operations(fuse_lowlevel_ops& operations) {
  operations.read = handle<on_read>;
  operations.write = handle<on_write>;
  operations.copy_file_range = handle<on_copy_file_range>;
  operations.fallocate = handle<on_fallocate>;
  operations.fsync = handle<on_fsync>;
}

}  // namespace bigdir::fuse
