#include "fs/volume/file_extents.h"

#include <algorithm>

namespace bigdir {
namespace {

KeyRange pages_of_extent(Key extent) {
  const Key first = extent.at(first_page(extent));
  return {first, first.at(first.offset + kPagesPerExtent)};
}

Status split_extent(Engine& engine, kv::WriteTransaction& tx, Key extent, Intent intent) {
  const std::optional<std::string_view> bytes = TRY(tx.page(extent));
  if (!bytes) return {};
  if (bytes->size() != kExtentBytes) return damaged("extent: it is too short");
  const bool takes_as_much = TRY(tx.page_footprint(extent)) >= kExtentBytes;
  TRY(engine.admit(tx, kExtentBytes,
                   takes_as_much && intent == Intent::kGrow ? Intent::kReplace : intent));
  for (uint64_t i = 0; i < kPagesPerExtent; ++i) {
    tx.write_page(extent.at(first_page(extent) + i), {}, 0,
                  bytes->substr(i * kPageBytes, kPageBytes), Spacing::kApart);
  }
  tx.erase(extent);
  return {};
}

}  // namespace

Result<std::optional<uint64_t>> FileExtents::find(kv::ReadTransaction& tx, const Inode& file,
                                                  uint64_t first, uint64_t end) const {
  const uint64_t begin_extent = first / kPagesPerExtent;
  const uint64_t end_extent =
      std::min(divide_up(end, kPagesPerExtent), file.attr.size / kExtentBytes);
  std::optional<uint64_t> found;
  if (!may_have_any(file) || first >= end || begin_extent >= end_extent) return found;
  TRY(tx.scan({extent_key(file.ino(), begin_extent), extent_key(file.ino(), end_extent)},
              [&](Key key, std::string_view /*value*/) -> Result<bool> {
                found = first_page(key);
                return false;
              }));
  return found;
}

Status FileExtents::read(kv::ReadTransaction& tx, const Inode& file, uint64_t offset,
                         std::span<char> into) const {
  if (!may_have_any(file)) return {};
  return tx.read(extent_key(file.ino(), offset / kExtentBytes), offset % kExtentBytes, into,
                 kv::Holes::kLeave);
}

Result<bool> FileExtents::stores_whole(kv::ReadTransaction& tx, const Inode& file,
                                       uint64_t page) const {
  if (!may_have_any(file)) return false;
  return TRY(tx.page_footprint(extent_key(file.ino(), page / kPagesPerExtent))) >= kExtentBytes;
}

Status FileExtents::split(kv::ReadTransaction& tx, const Inode& file, uint64_t first, uint64_t end,
                          Intent intent) {
  const std::optional<uint64_t> found = TRY(find(tx, file, first, end));
  if (!found) return {};
  const Key extent = extent_key(file.ino(), *found / kPagesPerExtent);
  return tx.restart([&engine = engine_, extent, intent] {
    return engine.update(
        [&](kv::WriteTransaction& own) { return split_extent(engine, own, extent, intent); });
  });
}

Status FileExtents::split_at_ends(kv::ReadTransaction& tx, const Inode& file, uint64_t offset,
                                  uint64_t end, Intent intent) {
  if (!may_have_any(file)) return {};
  for (const uint64_t edge : {offset, end}) {
    const uint64_t page = edge / kPageBytes;
    if (edge % kExtentBytes != 0) TRY(split(tx, file, page, page + 1, intent));
  }
  return {};
}

void FileExtents::erase(kv::WriteTransaction& tx, const Inode& file, uint64_t offset,
                        uint64_t end) const {
  const uint64_t first = divide_up(offset, kExtentBytes);
  const uint64_t beyond = std::min(end, file.attr.size) / kExtentBytes;
  if (may_have_any(file) && first < beyond)
    tx.erase(KeyRange{extent_key(file.ino(), first), extent_key(file.ino(), beyond)});
}

bool FileExtents::try_write(kv::WriteTransaction& tx, const Inode& file, uint64_t offset,
                            std::string_view bytes) const {
  if (bytes.size() < kExtentBytes || offset % kExtentBytes != 0 || !engine_.forms_extents())
    return false;
  const Key extent = extent_key(file.ino(), offset / kExtentBytes);
  if (offset < file.attr.size) tx.erase(pages_of_extent(extent));
  tx.write_page(extent, {}, 0, bytes.substr(0, kExtentBytes), Spacing::kApart);
  return true;
}

void FileExtents::gather(kv::WriteTransaction& tx, const Inode& file, uint64_t offset) const {
  if (!engine_.forms_extents()) return;
  const uint64_t start = offset - offset % kExtentBytes;
  std::string bytes;
  for (uint64_t at = start; at < start + kExtentBytes; at += kPageBytes) {
    const DirtyPages::Page* page =
        tx.state().pages->pages().find(page_key(file.ino(), at / kPageBytes));
    if (page == nullptr || page->size != kPageBytes || !page->may_compress) return;
    bytes.append(page->bytes());
  }
  try_write(tx, file, start, bytes);
}

}  // namespace bigdir
