// SEEK_DATA and SEEK_HOLE. The kernel ignores its dirty pages for these, so a range is written back
// before it is reported as a hole. Pages in ranges of stored data stay cached.

#include "server/fuse/file.h"
#include "server/fuse/operations.h"

namespace bigdir::fuse {
namespace {

// Writes back the pages in the stored hole at `start`. True if stored data follows that hole.
Result<bool> write_back_hole(Context& context, const File& file, uint64_t start) {
  const Result<uint64_t> end = file.seek(start, Seek::kData);
  if (end.ok()) {
    if (*end > start) context.dirty_pages.write_back(file.ino(), start, *end - start);
    return true;
  }
  if (end.code() != ENXIO) return end.error();
  // A mapping cannot make a file longer.
  if (context.has_writeback_cache() || start < TRY(context.fs.get_attr(file.ino())).size) {
    context.dirty_pages.write_back(file.ino(), start);
  }
  return false;
}

Result<uint64_t> seek_with_dirty_pages(Context& context, const File& file, uint64_t offset,
                                       Seek what) {
  if (!context.may_have_dirty_pages(file.ino())) return file.seek(offset, what);
  if (what == Seek::kData) {
    TRY(write_back_hole(context, file, offset));
    return file.seek(offset, what);
  }
  Result<uint64_t> hole = file.seek(offset, what);
  while (hole.ok() || hole.code() == ENXIO) {
    const uint64_t start = hole.ok() ? *hole : offset;
    const bool data_follows = TRY(write_back_hole(context, file, start));
    hole = file.seek(offset, what);
    if (!data_follows || !hole.ok() || *hole == start) break;
  }
  return hole;
}

Status on_lseek(Request& request, fuse_ino_t ino, off_t offset, int whence, fuse_file_info* info) {
  if (offset < 0) return Error(ENXIO);
  const uint64_t found =
      TRY(seek_with_dirty_pages(request.context, File(request, ino, info), offset,
                                whence == SEEK_HOLE ? Seek::kHole : Seek::kData));
  return request.reply(fuse_reply_lseek, static_cast<off_t>(found));
}

}  // namespace

void add_seek_operation(fuse_lowlevel_ops& operations) { operations.lseek = handle<on_lseek>; }

}  // namespace bigdir::fuse
