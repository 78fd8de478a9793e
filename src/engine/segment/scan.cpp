#include "engine/segment/scan.h"

#include <algorithm>

namespace bigdir {
namespace {

// Where the next sector starts, if there is only padding up to it.
std::optional<uint64_t> end_of_padding(std::string_view segment, uint64_t offset) {
  const uint64_t end = std::min<uint64_t>(round_up(offset + 1, kSectorBytes), segment.size());
  const bool is_padding =
      segment.substr(offset, end - offset).find_first_not_of('\0') == std::string_view::npos;
  return is_padding ? std::optional(end) : std::nullopt;
}

// Random bytes can pass for one header, but hardly for a chain of them.
bool starts_chain(std::string_view segment, uint64_t offset, const Cipher* cipher,
                  BlockFilter is_valid) {
  constexpr int kConvincingBlocks = 3;
  for (int blocks = 0; blocks < kConvincingBlocks; ++blocks) {
    if (blocks > 0 && end_of_padding(segment, offset)) break;
    const std::optional<ScannedBlock> block = block_at(segment, offset, cipher);
    if (!block || !is_valid(*block)) return false;
    offset += block->length;
  }
  return true;
}

Result<std::string> read_segment(Backend& backend, const WrittenSegment& written) {
  std::string bytes(written.length, '\0');
  const Status whole = backend.read(written.segment, 0, bytes);
  if (whole.ok()) return bytes;
  if (!whole.is(Error::kDamage)) return whole.error();
  // An object is there or not, but a file can lose single sectors.
  if (!backend.traits().appends) return std::string();
  for (uint64_t at = 0; at < bytes.size(); at += kSectorBytes) {
    const auto sector = std::span(bytes).subspan(at, std::min(kSectorBytes, bytes.size() - at));
    const Status read = backend.read(written.segment, at, sector);
    if (read.ok()) continue;
    if (!read.is(Error::kDamage)) return read.error();
    std::ranges::fill(sector, '\0');
  }
  return bytes;
}

}  // namespace

Result<std::vector<WrittenSegment>> list_slots(Backend& backend) {
  std::vector<WrittenSegment> slots;
  // One failed read may be a bad sector. Two in a row are taken for the end of the file.
  for (uint32_t slot = 0, failures = 0;; ++slot) {
    char byte = 0;
    const Status read = backend.read({slot}, 0, {&byte, 1});
    if (!read.ok() && !read.is(Error::kDamage)) return read.error();
    failures = read.ok() ? 0 : failures + 1;
    if (failures == 2) return slots;
    slots.push_back({{slot}, backend.segment_bytes()});
  }
}

Status scan_segment(Backend& backend, const WrittenSegment& written, BlockFilter is_valid,
                    ScanVisitor visit) {
  return for_each_block(TRY(read_segment(backend, written)), backend.cipher(), is_valid, visit);
}

Status for_each_block(std::string_view segment, const Cipher* cipher, BlockFilter is_valid,
                      ScanVisitor visit) {
  uint64_t searched_to = 0;  // No block that was not visited starts before this.
  for (uint64_t offset = 0; offset < segment.size();) {
    if (const std::optional<uint64_t> next = end_of_padding(segment, offset)) {
      offset = *next;
    } else if (const auto block = block_at(segment, offset, cipher); block && is_valid(*block)) {
      TRY(visit(*block));
      searched_to = offset + 1;
      offset += block->length;
    } else {
      // The damage may be in the length of the last block, so the search begins inside that.
      offset = searched_to;
      while (offset < segment.size() && !starts_chain(segment, offset, cipher, is_valid)) ++offset;
    }
  }
  return {};
}

}  // namespace bigdir
