#pragma once

#include "engine/engine.h"
#include "fs/volume/records.h"

namespace bigdir {

// The extents of files. An extent stores an aligned run of whole pages as one block, which
// compresses better than they do alone. Only a compressed volume has them.
//
// A page is in an extent or has a record of its own, never both. To change a part of an extent, it
// is first split into pages, which it then remains.
class FileExtents {
 public:
  explicit FileExtents(Engine& engine) : engine_(engine) {}

  // The first page of the first extent that holds any of the pages from `first` up to `end`.
  Result<std::optional<uint64_t>> find(kv::ReadTransaction& tx, const Inode& file, uint64_t first,
                                       uint64_t end) const;
  // Lays the extents over `into`, which holds the file's pages and holes from `offset` on.
  Status read(kv::ReadTransaction& tx, const Inode& file, uint64_t offset,
              std::span<char> into) const;
  // Whether the page is in an extent that compression has not made smaller.
  Result<bool> stores_whole(kv::ReadTransaction& tx, const Inode& file, uint64_t page) const;

  // These restart until no extent holds any of those pages, or reaches across either end of those
  // bytes. A split changes no contents, so it is a transaction of its own.
  Status split(kv::ReadTransaction& tx, const Inode& file, uint64_t first, uint64_t end,
               Intent intent);
  Status split_at_ends(kv::ReadTransaction& tx, const Inode& file, uint64_t offset, uint64_t end,
                       Intent intent);

  // Erases those that lie within these bytes.
  void erase(kv::WriteTransaction& tx, const Inode& file, uint64_t offset, uint64_t end) const;
  // Stores the first bytes as an extent, if `offset` begins one and they fill it.
  bool try_write(kv::WriteTransaction& tx, const Inode& file, uint64_t offset,
                 std::string_view bytes) const;
  // Joins the pages around `offset`, if each is whole and still waits for its commit.
  void gather(kv::WriteTransaction& tx, const Inode& file, uint64_t offset) const;

 private:
  bool may_have_any(const Inode& file) const {
    return engine_.compresses() && file.attr.blocks >= kExtentBytes / S_BLKSIZE;
  }

  Engine& engine_;
};

}  // namespace bigdir
