#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "fs/volume/check/findings.h"
#include "fs/volume/check/view.h"

namespace bigdir::check {

// A page or an extent.
struct StoredPage {
  Key key;
  Pointer pointer;
  uint64_t file_bytes = 0;
  bool may_name_another = false;  // A page from a clone names its file by the number there.

  Ino ino() const { return Ino{key.object()}; }
  uint64_t offset() const { return first_page(key) * kPageBytes; }
  uint64_t end() const { return std::min(offset() + max_bytes(key), file_bytes); }
};

// How many pages are worth gathering before they are read.
inline constexpr size_t kPagesPerBatch = 1024;

// Whether a file of that size may have this page or extent.
constexpr bool lies_within(Key key, uint64_t file_bytes) {
  return is_extent(key) ? key.offset - kFirstExtentOffset < file_bytes / kExtentBytes
                        : key.offset < divide_up(file_bytes, kPageBytes);
}

// The page that a record stands for, in a file of `file_bytes`.
Result<StoredPage> decode_page(const View& view, Key key, std::string_view value,
                               uint64_t file_bytes);

// Reads and verifies pages, with one request for those that are stored together. Those that are
// sound go to `take`, in order, and each stretch of the others to `findings`.
Status read_stored_pages(Backend& backend, std::span<const StoredPage> pages, Findings& findings,
                         absl::FunctionRef<Status(const StoredPage&, std::string_view bytes)> take);

}  // namespace bigdir::check
