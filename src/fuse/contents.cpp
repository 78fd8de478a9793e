#include "fuse/operations.h"
#include "fuse/request.h"
#include "fuse/set_id.h"

namespace bigdir::fuse {
namespace {

// Null unless the filesystem is a shared one: no other sees an OPEN.
OpenFile* open_file_of(const fuse_file_info* info) { return Handles<OpenFile>::get(info->fh); }

Status on_read(Request& request, fuse_ino_t ino, size_t size, off_t offset, fuse_file_info* info) {
  const BulkScope bulk(size);
  OpenFile* file = open_file_of(info);
  const std::span<char> into = reply_buffer(size);
  CHECK(into.size() == size);  // The kernel would take a short reply for the end of the file.
  const size_t count =
      TRY(file != nullptr ? file->read(offset, into) : request.fs.read(Ino{ino}, offset, into));
  request.reply(fuse_reply_buf, into.data(), count);
  return {};
}

Result<size_t> write_bytes(Filesystem& fs, Ino ino, std::string_view bytes, off_t offset,
                           const fuse_file_info* info) {
  const BulkScope bulk(bytes.size());
  OpenFile* file = open_file_of(info);
  if (file == nullptr) return fs.write(ino, offset, bytes);
  const bool appends = (info->flags & O_APPEND) != 0 && info->writepage == 0;
  return appends ? file->append(bytes) : file->write(offset, bytes);
}

Status on_write(Request& request, fuse_ino_t ino, const char* data, size_t size, off_t offset,
                fuse_file_info* info) {
  TRY(clear_set_id_for_write(request, Ino{ino}));
  size_t count = TRY(write_bytes(request.fs, Ino{ino}, {data, size}, offset, info));
  // The kernel counts cached pages as written whatever the count, so they must not fall short.
  while (info->writepage != 0 && count < size) {
    const size_t more = TRY(write_bytes(request.fs, Ino{ino}, {data + count, size - count},
                                        offset + static_cast<off_t>(count), info));
    if (more == 0) return Error(EIO);
    count += more;
  }
  request.reply(fuse_reply_write, count);
  return {};
}

Status on_copy_file_range(Request& request, fuse_ino_t from, off_t from_offset,
                          fuse_file_info* from_info, fuse_ino_t to, off_t to_offset,
                          fuse_file_info* to_info, size_t length, int /*flags*/) {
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
  OpenFile* file = open_file_of(info);
  const Seek what = whence == SEEK_HOLE ? Seek::kHole : Seek::kData;
  const uint64_t found =
      TRY(file != nullptr ? file->seek(offset, what) : request.fs.seek(Ino{ino}, offset, what));
  request.reply(fuse_reply_lseek, static_cast<off_t>(found));
  return {};
}

Status on_fsync(Request& request, fuse_ino_t ino, int data_only, fuse_file_info* info) {
  OpenFile* file = open_file_of(info);
  return file != nullptr ? file->sync(data_only != 0) : request.fs.sync(Ino{ino});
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
