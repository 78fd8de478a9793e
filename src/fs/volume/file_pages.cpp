#include "fs/volume/file_pages.h"

#include <algorithm>

namespace bigdir {
namespace {

static_assert(kPageBytes == kMaxPageBytes);
// How many pages a count passes before it releases the lock.
constexpr uint64_t kPagesPerLock = 16384;

constexpr std::array<char, kPageBytes> kZeros{};

uint64_t pages_in(const Inode& file) { return divide_up(file.attr.size, kPageBytes); }
bool has_no_holes(const Inode& file) { return file.attr.blocks == pages_in(file) * kBlocksPerPage; }

uint64_t full_length(uint64_t page, uint64_t file_bytes) {
  return std::min(kPageBytes, file_bytes - page * kPageBytes);
}

// The first pages of large files lie in different leaves, and a checkpoint must rewrite each.
Spacing spacing_of(const Inode& file) {
  constexpr uint64_t kLargeBlocks = 16 * kBlocksPerPage;
  return file.attr.blocks > kLargeBlocks ? Spacing::kApart : Spacing::kClose;
}

Result<std::optional<std::string_view>> stored_page(kv::ReadTransaction& tx, const Inode& file,
                                                    uint64_t page) {
  if (page >= pages_in(file) || file.attr.blocks == 0) return std::nullopt;
  return tx.page(page_key(file.ino(), page));
}

// The part of one page that lies in a range of bytes.
struct Overlap {
  size_t begin;
  size_t end;

  Overlap(uint64_t page, uint64_t from, uint64_t to)
      : begin(std::max(from, page * kPageBytes) - page * kPageBytes),
        end(std::min(to - page * kPageBytes, kPageBytes)) {}
};

void zero_within_page(kv::WriteTransaction& tx, const Inode& file, uint64_t number,
                      std::string_view page, Overlap part) {
  if (part.begin >= page.size()) return;
  const Key key = page_key(file.ino(), number);
  if (part.end >= page.size())
    return tx.write_page(key, page.substr(0, part.begin), 0, {}, spacing_of(file));
  tx.write_page(key, page, part.begin, {kZeros.data(), part.end - part.begin}, spacing_of(file));
}

}  // namespace

Status FilePages::read(kv::ReadTransaction& tx, const Inode& file, uint64_t offset,
                       std::span<char> into) const {
  if (into.empty()) return {};
  TRY(tx.read(page_key(file.ino(), offset / kPageBytes), offset % kPageBytes, into));
  return extents_.read(tx, file, offset, into);
}

Status FilePages::write(kv::WriteTransaction& tx, Inode& file, uint64_t offset,
                        std::string_view bytes) {
  if (bytes.empty()) return {};
  const uint64_t end = offset + bytes.size();
  const uint64_t first = offset / kPageBytes;
  const uint64_t last = (end - 1) / kPageBytes;
  TRY(extents_.split_at_ends(tx, file, offset, end, Intent::kGrow));

  const auto bytes_to_keep = [&](uint64_t page) -> Result<std::string_view> {
    const Overlap part(page, offset, end);
    if (part.begin == 0 && (part.end == kPageBytes || end >= file.attr.size))
      return std::string_view();
    return TRY(stored_page(tx, file, page)).value_or("");
  };
  const std::string_view old_first = TRY(bytes_to_keep(first));
  const std::string_view old_last = last == first ? old_first : TRY(bytes_to_keep(last));
  const uint64_t existing = TRY(count(tx, file, first, last + 1, /*stop_at_hole=*/false));

  extents_.erase(tx, file, offset, end);
  for (uint64_t page = first; page <= last; ++page) {
    const Overlap part(page, offset, end);
    const uint64_t start = page * kPageBytes + part.begin;
    if (extents_.try_write(tx, file, start, bytes.substr(start - offset))) {
      page += kPagesPerExtent - 1;
      continue;
    }
    const std::string_view old = page == first  ? old_first
                                 : page == last ? old_last
                                                : std::string_view();
    const std::string_view piece = bytes.substr(start - offset, part.end - part.begin);
    // A database writes a whole record, which may straddle pages, to change a few of its bytes.
    if (part.end <= old.size() && old.substr(part.begin, piece.size()) == piece) continue;
    tx.write_page(page_key(file.ino(), page), old, part.begin, piece, spacing_of(file));
  }
  const uint64_t added = last + 1 - first - existing;
  // What is overwritten in pieces will probably be so again.
  const bool is_new_data = added > 0 || end > file.attr.size;
  file.attr.blocks += added * kBlocksPerPage;
  file.attr.size = std::max(file.attr.size, end);
  if (is_new_data && offset % kExtentBytes != 0 && end >= round_up(offset, kExtentBytes))
    extents_.gather(tx, file, offset);
  return {};
}

Result<bool> FilePages::is_allocated(kv::ReadTransaction& tx, const Inode& file, uint64_t offset,
                                     uint64_t end) const {
  if (end > file.attr.size) return false;
  for (uint64_t page = offset / kPageBytes; page * kPageBytes < end; ++page) {
    const uint64_t footprint = TRY(tx.page_footprint(page_key(file.ino(), page)));
    if (footprint < full_length(page, file.attr.size) &&
        !TRY(extents_.stores_whole(tx, file, page)))
      return false;
  }
  return true;
}

Status FilePages::allocate(kv::WriteTransaction& tx, Inode& file, uint64_t offset, uint64_t end,
                           bool clears, bool stores_zeros) {
  struct Rewrite {
    uint64_t page;
    std::optional<std::string_view> old;
  };
  TRY(extents_.split(tx, file, offset / kPageBytes, divide_up(end, kPageBytes), Intent::kGrow));
  const uint64_t size = std::max(file.attr.size, end);
  std::vector<Rewrite> rewrites;
  for (uint64_t page = offset / kPageBytes; page * kPageBytes < end; ++page) {
    const Key key = page_key(file.ino(), page);
    const uint64_t footprint = page < pages_in(file) ? TRY(tx.page_footprint(key)) : 0;
    // A stored page has a header. One that is still dirty has none, and might yet be compressed.
    if (!clears && footprint > (stores_zeros ? full_length(page, size) : 0)) continue;
    const Overlap part(page, offset, end);
    const bool is_replaced = clears && part.begin == 0 && part.end == kPageBytes;
    rewrites.push_back({page});
    if (footprint > 0 && is_replaced) {
      rewrites.back().old = "";
    } else {
      rewrites.back().old = TRY(stored_page(tx, file, page));
    }
  }

  for (const auto& [page, old] : rewrites) {
    std::string bytes(old.value_or(""));
    if (stores_zeros) bytes.resize(full_length(page, size));
    const Overlap part(page, offset, end);
    for (size_t i = part.begin; clears && i < std::min(part.end, bytes.size()); ++i) bytes[i] = 0;
    const Key key = page_key(file.ino(), page);
    tx.write_page(key, {}, 0, bytes, spacing_of(file));
    tx.keep_uncompressed(key);
    if (!old) file.attr.blocks += kBlocksPerPage;
  }
  file.attr.size = size;
  return {};
}

Status FilePages::punch(kv::WriteTransaction& tx, Inode& file, uint64_t offset, uint64_t end) {
  if (end >= file.attr.size) end = pages_in(file) * kPageBytes;
  if (offset >= end) return {};
  const uint64_t head = offset / kPageBytes;
  const uint64_t tail = end / kPageBytes;
  const uint64_t first_whole = divide_up(offset, kPageBytes);
  TRY(extents_.split_at_ends(tx, file, offset, end, Intent::kFree));

  const uint64_t freed = TRY(count(tx, file, first_whole, tail, /*stop_at_hole=*/false));
  std::optional<std::string_view> head_page;
  std::optional<std::string_view> tail_page;
  if (offset % kPageBytes != 0) head_page = TRY(stored_page(tx, file, head));
  if (end % kPageBytes != 0 && tail >= first_whole) tail_page = TRY(stored_page(tx, file, tail));

  if (head_page) zero_within_page(tx, file, head, *head_page, {head, offset, end});
  if (tail_page) zero_within_page(tx, file, tail, *tail_page, {tail, offset, end});
  tx.state().freed_bytes += freed * kPageBytes;
  if (freed > 0) {
    tx.erase(KeyRange{page_key(file.ino(), first_whole), page_key(file.ino(), tail)});
    extents_.erase(tx, file, offset, end);
  }
  file.attr.blocks -= std::min(file.attr.blocks, freed * kBlocksPerPage);
  return {};
}

void FilePages::destroy(kv::WriteTransaction& tx, const Inode& file) {
  if (file.attr.blocks == 0) return;
  tx.state().freed_bytes += std::min(file.attr.size, file.attr.blocks * S_BLKSIZE);
  const Key first = page_key(file.ino(), 0);
  if (pages_in(file) == 1) return tx.erase(first);
  tx.erase(KeyRange::from(first));
}

Result<uint64_t> FilePages::seek(kv::ReadTransaction& tx, const Inode& file, uint64_t offset,
                                 Seek what) {
  const uint64_t first = offset / kPageBytes;
  uint64_t found = pages_in(file);
  if (what == Seek::kHole) {
    found = first + TRY(count(tx, file, first, pages_in(file), /*stop_at_hole=*/true));
  } else {
    found = TRY(extents_.find(tx, file, first, found)).value_or(found);
    TRY(tx.scan({page_key(file.ino(), first), page_key(file.ino(), std::max(first, found))},
                [&](Key key, std::string_view /*value*/) -> Result<bool> {
                  found = key.offset;
                  return false;
                }));
  }
  return std::clamp(found * kPageBytes, offset, file.attr.size);
}

Result<uint64_t> FilePages::count(kv::ReadTransaction& tx, const Inode& file, uint64_t first,
                                  uint64_t end, bool stop_at_hole) {
  end = std::min(end, pages_in(file));
  if (first >= end || file.attr.blocks == 0) return 0;
  if (has_no_holes(file)) return end - first;
  if (first == 0 && end == pages_in(file) && !stop_at_hole)
    return file.attr.blocks / kBlocksPerPage;

  if (!count_ || count_->file != file || count_->first != first)
    count_ = PageCount{file, first, first};
  const uint64_t yield_at = count_->pages + kPagesPerLock;
  // Counts a run that exists, unless the count ends before it.
  const auto add = [&](uint64_t begin, uint64_t beyond) -> Result<bool> {
    if (stop_at_hole && begin != count_->next) return false;
    if (count_->pages >= yield_at) return tx.restart();
    count_->pages += beyond - begin;
    count_->next = beyond;
    return true;
  };
  while (count_->next < end) {
    const std::optional<uint64_t> extent = TRY(extents_.find(tx, file, count_->next, end));
    const uint64_t before = std::max(count_->next, extent.value_or(end));
    TRY(tx.scan(
        {page_key(file.ino(), count_->next), page_key(file.ino(), before)},
        [&](Key key, std::string_view /*value*/) { return add(key.offset, key.offset + 1); }));
    if (!extent || !TRY(add(before, std::min(*extent + kPagesPerExtent, end)))) break;
  }
  return count_->pages;
}

}  // namespace bigdir
