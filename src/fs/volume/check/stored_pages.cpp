#include "fs/volume/check/stored_pages.h"

#include <fmt/core.h>

namespace bigdir::check {
namespace {

// Joins the losses of neighbouring pages into one finding.
class LostStretch {
 public:
  explicit LostStretch(Findings& findings) : findings_(findings) {}
  ~LostStretch() { flush(); }

  void add(const StoredPage& page, const Error& cause) {
    if (page.ino() != ino_ || page.offset() != end_) {
      flush();
      ino_ = page.ino();
      begin_ = page.offset();
      cause_ = cause.message();
    }
    end_ = page.end();
  }

 private:
  void flush() {
    if (ino_ == kNoIno) return;
    findings_.add(ino_, fmt::format("bytes {} to {} are lost: {}", begin_, end_ - 1, cause_));
  }

  Findings& findings_;
  Ino ino_ = kNoIno;
  uint64_t begin_ = 0;
  uint64_t end_ = 0;
  std::string cause_;
};

size_t stored_together(std::span<const StoredPage> pages) {
  const auto apart = [](const StoredPage& a, const StoredPage& b) {
    return a.pointer.segment != b.pointer.segment ||
           b.pointer.offset - a.pointer.end() > 4 * kSectorBytes;
  };
  return std::min<size_t>(std::ranges::adjacent_find(pages, apart) - pages.begin() + 1,
                          pages.size());
}

Result<std::string_view> payload_of(const StoredPage& page, const Result<Block>& block) {
  if (!block.ok()) return block.error();
  if ((page.may_name_another ? page.key.at(block->owner.offset) : block->owner) != page.key)
    return damaged("page: it belongs elsewhere");
  if (block->payload.size() > page.end() - page.offset()) return damaged("page: it is too long");
  if (is_extent(page.key) && block->payload.size() != kExtentBytes)
    return damaged("extent: it is too short");
  return block->payload;
}

}  // namespace

Result<StoredPage> decode_page(const View& view, Key key, std::string_view value,
                               uint64_t file_bytes) {
  if (!lies_within(key, file_bytes)) return damaged("page: it lies beyond the end of the file");
  const Pointer pointer = TRY(parse_pointer(value));
  TRY(check_pointer(view.backend(), pointer));
  return StoredPage{key, pointer, file_bytes, view.counters()[kHasMerged] != 0};
}

Status read_stored_pages(
    Backend& backend, std::span<const StoredPage> pages, Findings& findings,
    absl::FunctionRef<Status(const StoredPage&, std::string_view bytes)> take) {
  LostStretch lost(findings);
  std::string stored;
  std::string scratch;
  while (!pages.empty()) {
    const std::span<const StoredPage> stretch = pages.first(stored_together(pages));
    pages = pages.subspan(stretch.size());
    const Pointer& first = stretch.front().pointer;
    stored.resize(stretch.back().pointer.end() - first.offset);
    // If this fails, each page is tried alone: one bad sector must not cost its neighbours.
    (void)backend.read(first.segment, first.offset, stored);
    for (const StoredPage& page : stretch) {
      const Pointer& at = page.pointer;
      const std::string_view part(&stored[at.offset - first.offset], at.length);
      Result<Block> block = decode_block(at, part, BlockKind::kPage, backend.cipher(), scratch);
      if (!block.ok()) block = read_block(backend, at, BlockKind::kPage, scratch);
      const Result<std::string_view> bytes = payload_of(page, block);
      if (bytes.ok()) {
        TRY(take(page, *bytes));
      } else {
        lost.add(page, bytes.error());
      }
    }
  }
  return {};
}

}  // namespace bigdir::check
