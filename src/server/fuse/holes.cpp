#include "server/fuse/holes.h"

namespace bigdir::fuse {

Result<uint64_t> HoleFinder::seek(uint64_t offset, Seek what) const {
  if (!context_.may_have_dirty_pages(ino_)) return seek_stored(offset, what);
  if (what == Seek::kData) {
    TRY(collect_hole(offset));
    return seek_stored(offset, what);
  }
  Result<uint64_t> hole = seek_stored(offset, what);
  while (hole.ok() || hole.code() == ENXIO) {
    const uint64_t start = hole.ok() ? *hole : offset;
    const bool data_follows = TRY(collect_hole(start));
    hole = seek_stored(offset, what);
    if (!data_follows || !hole.ok() || *hole == start) break;
  }
  return hole;
}

Result<uint64_t> HoleFinder::seek_stored(uint64_t offset, Seek what) const {
  return file_ != nullptr ? file_->seek(offset, what) : context_.fs.seek(ino_, offset, what);
}

Result<bool> HoleFinder::collect_hole(uint64_t start) const {
  const Result<uint64_t> end = seek_stored(start, Seek::kData);
  if (end.ok()) {
    if (*end > start) context_.dirty_pages.collect(ino_, start, *end - start);
    return true;
  }
  if (end.code() != ENXIO) return end.error();
  // A mapping cannot make a file longer.
  if (context_.gathers_writes() || start < TRY(context_.fs.get_attr(ino_)).size) {
    context_.dirty_pages.collect(ino_, start);
  }
  return false;
}

}  // namespace bigdir::fuse
