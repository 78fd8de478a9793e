// Writing files in one call. A small new file takes one transaction.

#include <algorithm>
#include <vector>

#include "client/lib/last_directory.h"
#include "client/lib/regular_file.h"
#include "ops/path/inode_ref.h"

#include "client/lib/shared.h"

namespace bigdir {
inline namespace v2 {
namespace {

Status place_whole(LocalFilesystem& fs, const Caller& caller, const Destination& to, NewInode file,
                   std::string_view bytes, std::span<const Xattr> xattrs = {}) {
  if (bytes.size() <= kSmallFileBytes && xattrs.empty()) {
    file.contents = bytes;
    TRY(fs.make(caller, to, file));
    return {};
  }
  const InodeRef unnamed(fs, TRY(fs.create(caller, to, file, O_TMPFILE | O_WRONLY)).attr.ino);
  uint64_t offset = 0;
  TRY(write_fully(fs, caller, unnamed.ino(), offset, bytes));
  if (!xattrs.empty()) {
    const std::vector<Status> outcomes = TRY(fs.set_xattrs(caller, unnamed.ino(), xattrs));
    for (const Status& outcome : outcomes) TRY(outcome);
  }
  TRY(fs.link(caller, unnamed.ino(), to));
  return {};
}

// The new file has the metadata that the old would have after open(O_TRUNC) and a write.
Status replace_whole(const Paths& paths, const Destination& to, const Attr& old,
                     std::string_view bytes) {
  TRY(check_regular(old));
  std::vector<Xattr> xattrs = TRY(paths.fs().get_xattrs(paths.caller(), old.ino));
  std::erase_if(xattrs, [](const Xattr& xattr) { return xattr.name == kCapabilityXattr; });
  const NewInode successor{
      .mode = mode_after_write(old),
      .original = Original{old.uid, old.gid, old.atime, Environment::system().now()}};
  return place_whole(paths.fs(), paths.caller(), to, successor, bytes, xattrs);
}

Status write_one(const Paths& paths, LastDirectory& directory, const Caller& caller,
                 const FileContents& contents) {
  constexpr NewInode kFresh{.mode = S_IFREG | DEFFILEMODE};
  const std::optional<Destination> plain = TRY(directory.split(contents.path));
  if (plain && contents.bytes.size() <= kSmallFileBytes) {
    Status made = place_whole(paths.fs(), caller, *plain, kFresh, contents.bytes);
    if (made.code() != EEXIST && !made.is(Error::kNoInode)) return made;
  }
  // kNoInode means a race with a removal or replacement, so retry.
  for (;;) {
    const Located place = TRY(paths.locate(contents.path, LastLink::kFollow));
    if (place.ends_in_slash) return Error(EISDIR);
    const Destination to{place.dir, place.name, /*replaces=*/true};
    Status placed = place.attr ? replace_whole(paths, to, *place.attr, contents.bytes)
                               : place_whole(paths.fs(), caller, to, kFresh, contents.bytes);
    if (!placed.is(Error::kNoInode)) return placed;
  }
}

}  // namespace

void Volume::write(std::string_view path, std::string_view bytes) {
  const FileContents file{path, bytes};
  write_many({&file, 1});
}

void Volume::write_many(std::span<const FileContents> files) {
  Shared& shared = *Shared::of(*this);
  std::string_view failed = shared.source().name;
  const Status written = shared.attempt([&](Session& session) -> Status {
    const Caller caller = session.process->caller();
    LastDirectory directory(session.paths);
    for (const FileContents& file : files) {
      failed = file.path;
      if (&file != files.data()) TRY(check_interrupt());
      TRY(write_one(session.paths, directory, caller, file));
    }
    return {};
  });
  Shared::value_of(written, failed);
}

}  // namespace v2
}  // namespace bigdir
