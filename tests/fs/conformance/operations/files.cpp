#include "fs/conformance/operations/files.h"

namespace bigdir::test {

Result<std::string> read_file(Filesystem& fs, Ino ino, uint64_t offset, uint64_t length) {
  std::string bytes(length, '?');
  if (fs.traits().opens_files) {
    bytes.resize(TRY(TRY(fs.open({}, ino, O_RDONLY))->read(offset, bytes)));
  } else {
    bytes.resize(TRY(fs.read(ino, offset, bytes)));
  }
  return bytes;
}

Result<size_t> write_file(Filesystem& fs, Ino ino, uint64_t offset, std::string_view bytes,
                          const Caller& caller) {
  if (!fs.traits().opens_files) return fs.write(caller, ino, offset, bytes);
  const std::unique_ptr<OpenFile> file = TRY(fs.open({}, ino, O_WRONLY));
  const size_t written = TRY(file->write(offset, bytes));
  TRY(file->flush(LockOwner{}));
  return written;
}

Result<uint64_t> copy_file(Filesystem& fs, Ino from, Ino to, const CopyRange& range,
                           const Caller& caller) {
  const auto copy_some = [&](const CopyRange& rest) -> Result<uint64_t> {
    if (!fs.traits().opens_files) return fs.copy_range(caller, from, to, rest);
    const std::unique_ptr<OpenFile> target = TRY(fs.open({}, to, O_WRONLY));
    return TRY(fs.open({}, from, O_RDONLY))->copy_range(*target, rest);
  };
  uint64_t done = 0;
  for (uint64_t count = 1; count > 0 && done < range.length; done += count) {
    count = TRY(copy_some({range.from_offset + done, range.to_offset + done, range.length - done}));
  }
  return done;
}

Status fallocate_file(Filesystem& fs, Ino ino, int mode, uint64_t offset, uint64_t length,
                      const Caller& caller) {
  if (!fs.traits().opens_files) return fs.fallocate(caller, ino, mode, offset, length);
  return TRY(fs.open({}, ino, O_WRONLY))->fallocate(mode, offset, length);
}

Status sync_file(Filesystem& fs, Ino ino) {
  if (!fs.traits().opens_files) return fs.sync(ino);
  return TRY(fs.open({}, ino, O_RDONLY))->sync(false);
}

Result<std::vector<Listed>> read_entries(Listing& listing, Position after, size_t limit,
                                         Detail detail) {
  std::vector<Listed> entries;
  const auto take = [&](const ListedEntry& entry) {
    if (entries.size() == limit) return false;
    entries.push_back({std::string(entry.name), entry.position, entry.ino, entry.type});
    if (entry.attr != nullptr) entries.back().attr = *entry.attr;
    return true;
  };
  while (entries.size() < limit) {
    const size_t before = entries.size();
    TRY(listing.read(after, detail, take));
    if (entries.size() == before) break;
    after = entries.back().position;
  }
  return entries;
}

Result<std::vector<std::string>> names_in(Filesystem& fs, Ino dir, const Caller& caller) {
  const std::unique_ptr<Listing> listing = TRY(fs.open_dir(caller, dir));
  std::vector<Listed> entries = TRY(read_entries(*listing, kListingStart));
  std::vector<std::string> names;
  for (Listed& entry : entries) {
    if (!entry.is_dots()) names.push_back(std::move(entry.name));
  }
  return names;
}

std::string acl_value(std::initializer_list<AclRule> rules) {
  std::string value;
  const auto append = [&](uint32_t number, int bytes) {
    for (int i = 0; i < bytes; ++i) value += static_cast<char>(number >> (8 * i));
  };
  append(2, 4);  // The version.
  for (const AclRule& rule : rules) {
    append(rule.tag, 2);
    append(rule.permissions, 2);
    append(rule.id, 4);
  }
  return value;
}

}  // namespace bigdir::test
