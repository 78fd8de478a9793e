#include "fs/ram/file_data.h"

#include <algorithm>

namespace bigdir::ram {
namespace {

// A page's share of the tree that finds it.
constexpr uint64_t kPageIndexBytes = 48;

// The part of a range that lies in one page.
struct Piece {
  uint64_t page;
  size_t start;  // Within the page.
  size_t length;
  size_t done;  // Bytes of the range before this piece.

  size_t end() const { return start + length; }
};

template <class Visit>
void for_each_piece(uint64_t offset, uint64_t length, Visit visit) {
  for (uint64_t done = 0; done < length;) {
    const uint64_t start = (offset + done) % kPageBytes;
    const Piece piece{(offset + done) / kPageBytes, start,
                      std::min(kPageBytes - start, length - done), done};
    visit(piece);
    done += piece.length;
  }
}

// The part of [start, end) that the page stores.
std::span<char> stored_part(std::span<char> page, uint64_t start, uint64_t end) {
  return page.first(std::min(end, page.size())).subspan(std::min(start, page.size()));
}

}  // namespace

FileData::~FileData() {
  for (const auto& [index, page] : pages_) release(page);
}

void FileData::read(uint64_t offset, std::span<char> into) const {
  for_each_piece(offset, into.size(), [&](const Piece& piece) {
    const std::span<char> target = into.subspan(piece.done, piece.length);
    const Page stored = stored_part(page_at(piece.page), piece.start, piece.end());
    std::fill(std::copy(stored.begin(), stored.end(), target.begin()), target.end(), '\0');
  });
}

uint64_t FileData::seek(uint64_t offset, Seek what) const {
  uint64_t index = offset / kPageBytes;
  auto next = pages_.lower_bound(index);
  if (what == Seek::kData) {
    if (next == pages_.end()) return kMaxFileBytes;
    index = next->first;
  } else {
    for (; next != pages_.end() && next->first == index; ++next) ++index;
  }
  return std::max(offset, index * kPageBytes);
}

uint64_t FileData::cost_of_write(uint64_t offset, uint64_t length) const {
  uint64_t cost = 0;
  for_each_piece(offset, length, [&](const Piece& piece) {
    const size_t stored = page_at(piece.page).size();
    if (stored < piece.end()) cost += Heap::slot_bytes(piece.end()) - stored;
    if (stored == 0) cost += kPageIndexBytes;
  });
  return cost;
}

void FileData::write(uint64_t offset, std::string_view bytes) {
  for_each_piece(offset, bytes.size(), [&](const Piece& piece) {
    Page& page = pages_[piece.page];
    if (page.size() < piece.end()) {
      const size_t size = Heap::slot_bytes(piece.end());
      char* grown = static_cast<char*>(heap().allocate(size, 1));
      const Page kept = stored_part(page, 0, piece.start);
      std::fill(std::copy(kept.begin(), kept.end(), grown), grown + piece.start, '\0');
      std::fill(grown + piece.end(), grown + size, '\0');
      release(std::exchange(page, Page(grown, size)));
    }
    bytes.copy(&page[piece.start], piece.length, piece.done);
  });
}

void FileData::punch(uint64_t offset, uint64_t end) {
  auto next = pages_.lower_bound(offset / kPageBytes);
  while (next != pages_.end() && next->first * kPageBytes < end) {
    const uint64_t base = next->first * kPageBytes;
    if (offset <= base && base + kPageBytes <= end) {
      release(next->second);
      next = pages_.erase(next);
    } else {
      std::ranges::fill(stored_part(next->second, std::max(offset, base) - base, end - base), '\0');
      ++next;
    }
  }
}

FileData::Page FileData::page_at(uint64_t index) const {
  const auto found = pages_.find(index);
  return found == pages_.end() ? Page() : found->second;
}

void FileData::release(Page page) {
  if (!page.empty()) heap().deallocate(page.data(), page.size(), 1);
}

}  // namespace bigdir::ram
