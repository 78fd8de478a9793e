#pragma once

#include <absl/container/inlined_vector.h>

#include <span>
#include <string_view>

#include "engine/segment/pointer.h"

namespace bigdir {

// Copies a page from `skip` on, and fills with zeros where it ends too soon.
void copy_page(std::string_view page, size_t skip, std::span<char> into);

struct PageRead {
  Pointer pointer;
  size_t skip;
  std::span<char> into;
};
using PageReads = absl::InlinedVector<PageRead, 2>;

// Reads and verifies the pages, with one request for each stretch that is stored together.
// `culprit` is set to the page that failed.
Status read_pages(Backend& backend, std::span<const PageRead> reads, Pointer& culprit);

}  // namespace bigdir
