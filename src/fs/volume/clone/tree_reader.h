#pragma once

#include "engine/engine.h"
#include "fs/volume/records.h"
#include "fs/volume/volume.h"

namespace bigdir::cloning {

// An inode with its properties, as they are stored.
struct Item {
  Inode inode;
  std::string xattrs;
  std::string target;

  Ino ino() const { return inode.ino(); }
  bool is_directory() const { return inode.attr.is_directory(); }
};

// Whether their type, mode, owner and xattrs agree.
bool have_same_attributes(const Item& a, const Item& b);

// The records of a file's pages in a range of keys: each one's offset, and its stored pointer.
struct PageRecords {
  KeyRange keys;
  std::vector<std::pair<uint64_t, std::string>> records;

  bool is_last() const { return keys.end.id != keys.begin.id; }
};

// Reads one side of a merge, a transaction at a time. Visitors may run transactions of their own.
class TreeReader {
 public:
  explicit TreeReader(Volume& volume) : volume_(volume) {}

  Volume& volume() const { return volume_; }
  // Nothing for kNoIno.
  Result<std::optional<Item>> item(Ino ino) const;
  // kNoIno if there is no such name, or `dir` is no directory.
  Result<Ino> find(const std::optional<Item>& dir, std::string_view name) const;
  Status for_each_entry(const Item& dir,
                        absl::FunctionRef<Status(const std::string& name, Ino)> visit) const;

  // A few hundred at most, from the start of `keys`.
  Result<PageRecords> pages(KeyRange keys) const;
  // In pieces whose ranges adjoin, and cover all that the file could have.
  Status for_each_page(Ino file, absl::FunctionRef<Status(const PageRecords&)> visit) const;

  // Whether two files differ in nothing but their numbers, links, atimes and ctimes.
  Result<bool> is_same_file(const Item& own, const TreeReader& side, const Item& other) const;

 private:
  Result<bool> has_same_records(Ino own, const TreeReader& side, Ino other) const;
  Result<uint64_t> next_data(const Item& file, uint64_t offset) const;
  Result<std::string> read(const Item& file, uint64_t offset) const;

  Volume& volume_;
};

}  // namespace bigdir::cloning
