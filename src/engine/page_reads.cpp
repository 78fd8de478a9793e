#include "engine/page_reads.h"

#include <algorithm>

#include "base/lifetime.h"
#include "engine/backend/read_hints.h"
#include "engine/key_space.h"

namespace bigdir {
namespace {

constexpr uint64_t kMaxRequestBytes = 256 * kKiB;
constexpr uint64_t kMaxPlannedRequestBytes = 2 * kMiB;

struct RequestBuffer {
  std::string bytes;
};

// The extent that this thread last read a part of, since the next read is often for the next part.
struct LastExtent {
  Pointer pointer;
  std::string bytes;
};

// How many of the reads, from the first, one request can serve.
size_t stretch_length(std::span<const PageRead> reads) {
  const Pointer& first = reads.front().pointer;
  const uint64_t most = PlannedReads::is_active() ? kMaxPlannedRequestBytes : kMaxRequestBytes;
  size_t count = 1;
  for (; count < reads.size(); ++count) {
    const Pointer& next = reads[count].pointer;
    const uint64_t gap = next.offset - reads[count - 1].pointer.end();
    if (next.segment != first.segment || gap > kSectorBytes || next.end() - first.offset > most)
      break;
  }
  return count;
}

}  // namespace

void copy_page(std::string_view page, size_t skip, std::span<char> into) {
  const size_t copied = skip < page.size() ? page.copy(into.data(), into.size(), skip) : 0;
  std::fill(into.begin() + static_cast<ptrdiff_t>(copied), into.end(), '\0');
}

Status read_pages(Backend& backend, std::span<const PageRead> reads, Pointer& culprit) {
  ThreadScratch<RequestBuffer> request;
  std::string& buffer = request->bytes;
  std::string scratch;
  const Cipher* cipher = backend.cipher();
  ThreadScratch<LastExtent> last;
  if (!reads.empty() && reads.front().pointer == last->pointer) {
    copy_page(last->bytes, reads.front().skip, reads.front().into);
    reads = reads.subspan(1);
  }
  for (const PageRead& read : reads) TRY(check_pointer(backend, culprit = read.pointer));
  while (!reads.empty()) {
    const std::span<const PageRead> stretch = reads.first(stretch_length(reads));
    reads = reads.subspan(stretch.size());
    const Pointer& first = culprit = stretch.front().pointer;
    const uint64_t start = first.offset;
    const uint64_t length = stretch.back().pointer.end() - start;
    if (buffer.size() < length) buffer.resize(length);
    TRY(backend.read(first.segment, start, std::span(buffer).first(length)));
    for (const PageRead& read : stretch) {
      culprit = read.pointer;
      const std::string_view stored(&buffer[read.pointer.offset - start], read.pointer.length);
      Result<Block> block = decode_block(read.pointer, stored, BlockKind::kPage, cipher, scratch);
      if (!block.ok()) block = read_block(backend, read.pointer, BlockKind::kPage, scratch);
      const std::string_view bytes = TRY(std::move(block)).payload;
      copy_page(bytes, read.skip, read.into);
      if (bytes.size() > kMaxPageBytes && read.skip + read.into.size() < bytes.size()) {
        last->pointer = read.pointer;
        last->bytes = bytes;
      }
    }
  }
  return {};
}

}  // namespace bigdir
