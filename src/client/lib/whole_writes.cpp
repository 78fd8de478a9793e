// Writing files in one call. A small new file takes one step of the store.

#include <algorithm>
#include <vector>

#include "client/lib/held_file.h"
#include "client/lib/last_directory.h"
#include "ops/path/hold.h"

#include "client/lib/shared.h"

namespace bigdir {
inline namespace v2 {
namespace {

Status place_whole(const Paths& paths, const Destination& to, NewFile file, std::string_view bytes,
                   std::span<const Xattr> xattrs = {}) {
  Bulk& bulk = paths.bulk();
  if (bytes.size() <= kSmallFileBytes && xattrs.empty()) {
    file.contents = bytes;
    TRY(bulk.put(paths.who(), to, file));
    return {};
  }
  const Hold draft(paths.fs(), TRY(bulk.draft(paths.who(), to.dir, file)));
  TRY(write_fully(paths.fs(), draft.ino(), 0, bytes));
  if (!xattrs.empty()) {
    const std::vector<Status> outcomes = TRY(bulk.set_xattrs(draft.ino(), xattrs));
    for (const Status& outcome : outcomes) TRY(outcome);
  }
  TRY(bulk.publish(paths.who(), to, draft.ino()));
  return {};
}

// The new file is what open(O_TRUNC) and a write would have left of the old.
Status replace_whole(const Paths& paths, const Destination& to, const Attr& old,
                     std::string_view bytes) {
  TRY(check_regular(old));
  std::vector<Xattr> xattrs = TRY(paths.bulk().get_xattrs(old.ino));
  std::erase_if(xattrs, [](const Xattr& xattr) { return xattr.name == kCapabilityXattr; });
  const NewFile successor{.owner = {old.uid, old.gid},
                          .what = {.mode = mode_after_write(old)},
                          .original = FileTimes{old.atime, Environment::system().now()}};
  return place_whole(paths, to, successor, bytes, xattrs);
}

Status write_one(const Paths& paths, LastDirectory& directory, const NewFile& fresh,
                 const FileContents& contents) {
  const std::optional<Destination> plain = TRY(directory.split(contents.path));
  if (plain && contents.bytes.size() <= kSmallFileBytes) {
    Status made = place_whole(paths, *plain, fresh, contents.bytes);
    if (made.code() != EEXIST && !made.is(Error::kNoInode)) return made;
  }
  // Only a name that is removed or replaced meanwhile gives a writer kNoInode.
  for (;;) {
    const Located place = TRY(paths.locate(contents.path, LastLink::kFollow));
    if (place.ends_in_slash) return Error(EISDIR);
    const Destination to{place.dir, place.name, /*replaces=*/true};
    Status placed = place.attr ? replace_whole(paths, to, *place.attr, contents.bytes)
                               : place_whole(paths, to, fresh, contents.bytes);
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
    const NewFile fresh{session.identity->now(), {.mode = S_IFREG | DEFFILEMODE}};
    LastDirectory directory(session.paths);
    for (const FileContents& file : files) {
      failed = file.path;
      if (&file != files.data()) TRY(check_interrupt());
      TRY(write_one(session.paths, directory, fresh, file));
    }
    return {};
  });
  Shared::value_of(written, failed);
}

}  // namespace v2
}  // namespace bigdir
