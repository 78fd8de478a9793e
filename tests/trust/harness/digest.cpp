#include "trust/harness/digest.h"

#include <array>

#include "base/hash.h"

namespace bigdir::test {
namespace {

uint64_t digest_attr(const Attr& attr) {
  const auto nanoseconds = [](Time time) {
    return static_cast<uint64_t>(time.seconds) * 1'000'000'000 + time.nanoseconds;
  };
  const std::array<uint64_t, 11> fields{raw(attr.ino),
                                        attr.mode,
                                        attr.links,
                                        attr.uid,
                                        attr.gid,
                                        attr.device,
                                        attr.size,
                                        attr.blocks,
                                        nanoseconds(attr.atime),
                                        nanoseconds(attr.mtime),
                                        nanoseconds(attr.ctime)};
  return checksum({reinterpret_cast<const char*>(fields.data()), sizeof fields});
}

Result<uint64_t> digest_inode(Filesystem& fs, const Attr& attr);

Result<uint64_t> digest_entries(Filesystem& fs, Ino dir) {
  std::vector<std::string> names;
  const std::unique_ptr<Listing> listing = TRY(fs.open_dir({}, dir));
  for (Position last = kDotDotPosition, before{}; std::exchange(before, last) != last;) {
    TRY(listing->read(last, Detail::kNames, [&](const ListedEntry& entry) {
      names.emplace_back(entry.name);
      last = entry.position;
      return true;
    }));
  }
  uint64_t sum = 0;
  // Backwards, since lookups in listing order would take a short cut past the index.
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    const Attr child = TRY(fs.lookup({}, dir, *name));
    fs.forget(child.ino, 1);
    sum += keyed_hash(*name, TRY(digest_inode(fs, child)));
  }
  return sum;
}

Result<uint64_t> digest_inode(Filesystem& fs, const Attr& attr) {
  uint64_t digest = digest_attr(attr);
  for (const std::string& name : TRY(fs.list_xattrs({}, attr.ino))) {
    digest = keyed_hash(TRY(fs.get_xattr({}, attr.ino, name)), keyed_hash(name, digest));
  }
  if (attr.is_directory()) return digest + TRY(digest_entries(fs, attr.ino));
  if (S_ISLNK(attr.mode)) return keyed_hash(TRY(fs.read_link(attr.ino)), digest);
  if (!S_ISREG(attr.mode)) return digest;
  std::string contents(attr.size, '?');
  contents.resize(TRY(fs.read(attr.ino, 0, contents)));
  return keyed_hash(contents, digest);
}

}  // namespace

Result<uint64_t> digest_of(Filesystem& fs) { return digest_inode(fs, TRY(fs.get_attr(kRootIno))); }

}  // namespace bigdir::test
