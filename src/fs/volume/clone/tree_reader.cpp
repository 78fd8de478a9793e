#include "fs/volume/clone/tree_reader.h"

#include "base/interrupt.h"

namespace bigdir::cloning {
namespace {

constexpr size_t kRecordsAtOnce = 256;
constexpr uint64_t kComparedBytes = 256 * kKiB;

Result<Item> read_item(ReadTransaction& tx, Ino ino) {
  Item item{TRY(tx.inode(ino))};
  item.xattrs = TRY(tx.property(item.inode, Property::kXattrs));
  if (S_ISLNK(item.inode.attr.mode))
    item.target = TRY(tx.property(item.inode, Property::kSymlinkTarget));
  return item;
}

}  // namespace

bool have_same_attributes(const Item& a, const Item& b) {
  const Attr& x = a.inode.attr;
  const Attr& y = b.inode.attr;
  return x.mode == y.mode && x.uid == y.uid && x.gid == y.gid && a.xattrs == b.xattrs;
}

Result<std::optional<Item>> TreeReader::item(Ino ino) const {
  if (ino == kNoIno) return std::nullopt;
  return TRY(volume_.view([&](ReadTransaction& tx) { return read_item(tx, ino); }));
}

Result<Ino> TreeReader::find(const std::optional<Item>& dir, std::string_view name) const {
  if (!dir || !dir->is_directory()) return kNoIno;
  return volume_.view([&](ReadTransaction& tx) -> Result<Ino> {
    return TRY(tx.find(dir->inode, name)).value_or(Entry()).ino;
  });
}

Status TreeReader::for_each_entry(
    const Item& dir, absl::FunctionRef<Status(const std::string& name, Ino)> visit) const {
  for (Position after = kListingStart;;) {
    TRY(check_interrupt());
    std::vector<std::pair<std::string, Ino>> entries;
    TRY(volume_.view([&](ReadTransaction& tx) {
      return tx.list(dir.inode, after, dir.inode.next_stamp, [&](const Entry& entry) {
        entries.emplace_back(entry.name, entry.ino);
        after = entry.position;
        return Result<bool>(entries.size() < kRecordsAtOnce);
      });
    }));
    for (const auto& [name, ino] : entries) TRY(visit(name, ino));
    if (entries.size() < kRecordsAtOnce) return {};
  }
}

Result<PageRecords> TreeReader::pages(KeyRange keys) const {
  PageRecords found{keys};
  TRY(volume_.engine().view([&](kv::ReadTransaction& tx) {
    return tx.scan(keys, [&](Key key, std::string_view value) -> Result<bool> {
      if (found.records.size() == kRecordsAtOnce) {
        found.keys.end = key;
        return false;
      }
      found.records.emplace_back(key.offset, value);
      keys.begin = key.successor();
      return true;
    });
  }));
  return found;
}

Status TreeReader::for_each_page(Ino file,
                                 absl::FunctionRef<Status(const PageRecords&)> visit) const {
  for (Key from = page_key(file, 0);;) {
    TRY(check_interrupt());
    const PageRecords piece = TRY(pages(KeyRange::from(from)));
    TRY(visit(piece));
    if (piece.is_last()) return {};
    from = piece.keys.end;
  }
}

Result<bool> TreeReader::has_same_records(Ino own, const TreeReader& side, Ino other) const {
  for (uint64_t offset = 0;;) {
    const PageRecords a = TRY(pages(KeyRange::from(page_key(own, offset))));
    const PageRecords b = TRY(side.pages(KeyRange::from(page_key(other, offset))));
    if (a.records != b.records || a.keys.end.offset != b.keys.end.offset) return false;
    if (a.is_last()) return true;
    offset = a.keys.end.offset;
  }
}

Result<uint64_t> TreeReader::next_data(const Item& file, uint64_t offset) const {
  return volume_.view(
      [&](ReadTransaction& tx) { return tx.seek(file.inode, offset, Seek::kData); });
}

Result<std::string> TreeReader::read(const Item& file, uint64_t offset) const {
  std::string bytes(std::min(file.inode.attr.size - offset, kComparedBytes), '\0');
  TRY(volume_.view([&](ReadTransaction& tx) { return tx.read(file.inode, offset, bytes); }));
  return bytes;
}

Result<bool> TreeReader::is_same_file(const Item& own, const TreeReader& side,
                                      const Item& other) const {
  const Attr& a = own.inode.attr;
  const Attr& b = other.inode.attr;
  if (!have_same_attributes(own, other) || a.size != b.size || a.mtime != b.mtime ||
      a.device != b.device || own.target != other.target) {
    return false;
  }
  // An mtime can be set back, and two writes can have the same.
  if (!S_ISREG(a.mode) || TRY(has_same_records(own.ino(), side, other.ino()))) return true;
  for (uint64_t offset = 0; offset < a.size; offset += kComparedBytes) {
    TRY(check_interrupt());
    offset = std::min(TRY(next_data(own, offset)), TRY(side.next_data(other, offset)));
    if (TRY(read(own, offset)) != TRY(side.read(other, offset))) return false;
  }
  return true;
}

}  // namespace bigdir::cloning
