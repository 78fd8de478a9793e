// What the order of a page cache is worth. Pages of many files are dirtied in turn, written back in
// the cache's own order, and then read cold, one file after another, by the engine's own reader.

#include <absl/container/flat_hash_map.h>
#include <fcntl.h>

#include "base/unique_fd.h"
#include "engine/backend/file/file_backend.h"
#include "engine/dirty_pages.h"
#include "engine/page_reads.h"
#include "engine/segment/stream.h"
#include "in_process/job.h"

namespace bigdir::bench {
namespace {

constexpr uint64_t kPagesPerFile = 256;

// DirtyPages, but for its container.
class HashedPageCache {
 public:
  explicit HashedPageCache(ChunkPool& pool) : arena_(pool) {}

  void write(Key key, std::string_view /*old*/, size_t /*offset*/, std::string_view bytes) {
    DirtyPages::Page& page = pages_[key];
    page = {arena_.allocate(bytes.size()), static_cast<uint16_t>(bytes.size())};
    bytes.copy(page.data, bytes.size());
  }
  const auto& pages() const { return pages_; }

 private:
  struct KeyHash {
    size_t operator()(Key key) const {
      return absl::Hash<std::pair<uint64_t, uint64_t>>()({key.id, key.offset});
    }
  };

  Arena arena_;
  absl::flat_hash_map<Key, DirtyPages::Page, KeyHash> pages_;
};

template <class Cache>
Status write_and_read_back(const Job& job) {
  const std::unique_ptr<Backend> backend = TRY(create_file_backend(job.path));
  backend->format(backend->traits().best_segment_bytes);
  SlotPool slots(*backend, 0, 1, {});
  Stream stream(*backend, slots, Codec::kNone);
  ChunkPool pool;
  Cache cache(pool);
  std::string page(kMaxPageBytes, '\0');
  fill(page, 1);
  std::vector<Pointer> stored(job.files() * kPagesPerFile);

  const Stopwatch writing;
  for (uint64_t i = 0; i < stored.size(); ++i)
    cache.write(Key{i % job.files(), i / job.files()}, {}, 0, page);
  for (const auto& [key, dirty] : cache.pages()) {
    stored[key.id * kPagesPerFile + key.offset] =
        TRY(stream.append({BlockKind::kPage, key, dirty.bytes()}));
  }
  TRY(stream.flush());
  TRY(backend->sync());
  print_figure("written_per_second", writing.rate(stored.size()));

  ::posix_fadvise(UniqueFd(::open(job.path.c_str(), O_RDONLY)).get(), 0, 0, POSIX_FADV_DONTNEED);
  std::string contents(kPagesPerFile * kMaxPageBytes, '\0');
  const Stopwatch reading;
  for (uint64_t file = 0; file < job.files(); ++file) {
    PageReads reads;
    for (uint64_t i = 0; i < kPagesPerFile; ++i) {
      reads.push_back(
          {stored[file * kPagesPerFile + i], 0, {&contents[i * kMaxPageBytes], kMaxPageBytes}});
    }
    Pointer culprit;
    TRY(read_pages(*backend, reads, culprit));
  }
  print_figure("read_per_second", reading.rate(stored.size()));
  return {};
}

}  // namespace

Status ordered_page_cache(const Job& job) { return write_and_read_back<DirtyPages>(job); }
Status hashed_page_cache(const Job& job) { return write_and_read_back<HashedPageCache>(job); }

}  // namespace bigdir::bench
