#include "fs/volume/name_index/dir_index.h"

#include "base/prefetch.h"

namespace bigdir {

uint64_t DirIndex::memory_bytes() const {
  constexpr uint64_t kContainerBytes = 128;
  uint64_t bytes =
      sizeof(DirIndex) + kContainerBytes + tail.memory_bytes() + memory_bytes_of(summary);
  for (const Filters& of_run : filters)
    bytes += sizeof(Run) + sizeof(Filters) + of_run.memory_bytes();
  for (const Sealed& waiting : sealed) bytes += waiting.table->memory_bytes();
  return bytes;
}

void DirIndex::prefetch(NameHash hash) const {
  if (summary) {
    summary->prefetch(hash);
  } else {
    for (size_t i = 0; i < filters.size(); ++i) {
      prefetch_line(filters[i].find(manifest.runs[i].filter_block_of(hash)));
    }
  }
  tail.prefetch(hash);
  for (const Sealed& waiting : sealed) waiting.table->prefetch(hash);
}

void DirIndex::seal() {
  sealed.push_back({std::make_shared<const NameTable>(std::exchange(tail, {})), indexed_to});
}

std::vector<Filters> DirIndex::replace_runs(size_t at, size_t count, const Run& run,
                                            Filters of_run) {
  if (count == 0) sealed.erase(sealed.begin());
  purge_asked = false;
  const auto replace = [&](auto& list, auto item) {
    const auto first = list.begin() + at;
    std::vector replaced(std::make_move_iterator(first), std::make_move_iterator(first + count));
    list.insert(list.erase(first, first + count), std::move(item));
    return replaced;
  };
  replace(manifest.runs, run);
  return replace(filters, std::move(of_run));
}

}  // namespace bigdir
