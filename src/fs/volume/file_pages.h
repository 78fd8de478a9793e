#pragma once

#include "fs/volume/file_extents.h"

namespace bigdir {

// A file's bytes as pages, for one transaction and its restarts. The calls are those of Mutator.
//
// A page exists or is a hole, and holds nothing beyond the file's size. `attr.blocks` counts the
// pages that exist, which shows without a scan whether a file has holes.
class FilePages {
 public:
  explicit FilePages(Engine& engine) : extents_(engine) {}

  Status read(kv::ReadTransaction& tx, const Inode& file, uint64_t offset,
              std::span<char> into) const;
  Status write(kv::WriteTransaction& tx, Inode& file, uint64_t offset, std::string_view bytes);
  static void destroy(kv::WriteTransaction& tx, const Inode& file);
  // With `stores_zeros`, each page takes its full length. Otherwise there is no limit to reserve
  // against, and holes become empty pages.
  Status allocate(kv::WriteTransaction& tx, Inode& file, uint64_t offset, uint64_t end, bool clears,
                  bool stores_zeros);
  // Whether writing the range would free as much as it takes.
  Result<bool> is_allocated(kv::ReadTransaction& tx, const Inode& file, uint64_t offset,
                            uint64_t end) const;
  Status punch(kv::WriteTransaction& tx, Inode& file, uint64_t offset, uint64_t end);
  Result<uint64_t> seek(kv::ReadTransaction& tx, const Inode& file, uint64_t offset, Seek what);

 private:
  // Counting a sparse file's pages may restart many times, so it resumes, unless the file has
  // changed.
  struct PageCount {
    Inode file;
    uint64_t first = 0;
    uint64_t next = 0;
    uint64_t pages = 0;
  };

  // How many of the pages from `first` up to `end` exist, or exist before the first hole.
  Result<uint64_t> count(kv::ReadTransaction& tx, const Inode& file, uint64_t first, uint64_t end,
                         bool stop_at_hole);

  FileExtents extents_;
  std::optional<PageCount> count_;
};

}  // namespace bigdir
