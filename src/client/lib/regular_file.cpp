#include "client/lib/regular_file.h"

#include "ops/path/inode_ref.h"

namespace bigdir {
namespace {

// Nothing if it raced with a change to the name.
Result<std::optional<Ino>> try_open(Session& session, std::string_view path, int flags,
                                    mode_t mode) {
  const Paths& paths = session.paths;
  Filesystem& fs = paths.fs();
  const bool creates = (flags & O_CREAT) != 0;
  const bool must_create = creates && (flags & O_EXCL) != 0;
  const bool follows = !must_create && (flags & O_NOFOLLOW) == 0;
  const Located place = TRY(paths.locate(path, follows ? LastLink::kFollow : LastLink::kKeep));
  if (!place.attr) {
    if (!creates) return Error(ENOENT);
    if (place.ends_in_slash) return Error(EISDIR);
    const Result<Attr> made = fs.make(session.process->caller().counting_lookups(true),
                                      {place.dir, place.name}, {S_IFREG | (mode & ALLPERMS)});
    if (made.code() == EEXIST) return std::nullopt;
    return TRY(made).ino;
  }

  if (must_create) return Error(EEXIST);
  TRY(check_regular(*place.attr));
  const bool writes = (flags & O_ACCMODE) != O_RDONLY;
  if (writes && fs.traits().read_only) return Error(EROFS);
  const Result<Attr> found = fs.lookup(Caller::checked(), place.dir, place.name);
  if (found.code() == ENOENT) return std::nullopt;
  InodeRef file(fs, TRY(found).ino);
  if (!S_ISREG(found->mode)) return std::nullopt;
  if (writes && (flags & O_TRUNC) != 0) {
    TRY(drop_privileges(fs, file.ino()));
    TRY(fs.set_attr(Caller::checked(), file.ino(), {.size = 0}));
  }
  return file.release();
}

}  // namespace

Result<Ino> open_regular(Session& session, std::string_view path, int flags, mode_t mode) {
  constexpr int kKnownFlags = O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
  if ((flags & ~kKnownFlags) != 0) return Error(EINVAL, "a flag of open is not supported");
  while (true) {
    if (const std::optional<Ino> ino = TRY(try_open(session, path, flags, mode))) return *ino;
  }
}

Status check_regular(const Attr& attr) {
  if (S_ISREG(attr.mode)) return {};
  return Error(attr.is_directory() ? EISDIR : S_ISLNK(attr.mode) ? ELOOP : ENXIO);
}

Result<size_t> read_fully(Filesystem& fs, Ino file, uint64_t offset, std::span<char> into) {
  // A transaction holds the store's lock while it looks up the pages.
  constexpr size_t kBytesPerTransaction = kMiB;
  size_t done = 0;
  while (done < into.size()) {
    if (done > 0) TRY(check_interrupt());
    const size_t wanted = std::min(into.size() - done, kBytesPerTransaction);
    const size_t read = TRY(fs.read(file, offset + done, into.subspan(done, wanted)));
    done += read;
    if (read < wanted) break;
  }
  return done;
}

Status make_room(std::string& contents, uint64_t size) {
  try {
    contents.resize(size);
  } catch (const std::exception&) {
    return Error(ENOMEM, "the file is too large to read whole");
  }
  return {};
}

Status read_whole(Session& session, std::string_view path, std::string& contents) {
  Filesystem& fs = *session.fs;
  const InodeRef file(fs, TRY(open_regular(session, path, O_RDONLY, 0)));
  TRY(make_room(contents, TRY(fs.get_attr(file.ino())).size));
  contents.resize(TRY(read_fully(fs, file.ino(), 0, contents)));
  return {};
}

}  // namespace bigdir
