#include "client/lib/held_file.h"

namespace bigdir {
namespace {

Status empty_file(Filesystem& fs, Ino file) {
  TRY(drop_privileges(fs, file));
  TRY(fs.set_attr(Caller::checked(), file, {.size = 0}));
  return {};
}

// Nothing if the name changed under it.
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
  const Result<Attr> held = fs.lookup(Caller::checked(), place.dir, place.name);
  if (held.code() == ENOENT) return std::nullopt;
  const Ino ino = TRY(held).ino;
  const bool is_regular = S_ISREG(held->mode);
  const Status ready =
      is_regular && writes && (flags & O_TRUNC) != 0 ? empty_file(fs, ino) : Status();
  if (is_regular && ready.ok()) return ino;
  fs.forget(ino, 1);
  TRY(ready);
  return std::nullopt;
}

}  // namespace

Result<Ino> open_and_hold(Session& session, std::string_view path, int flags, mode_t mode) {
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
  // A step holds the store's lock while it looks for the pages.
  constexpr size_t kReadBytesPerStep = kMiB;
  size_t done = 0;
  while (done < into.size()) {
    if (done > 0) TRY(check_interrupt());
    const size_t wanted = std::min(into.size() - done, kReadBytesPerStep);
    const size_t read = TRY(fs.read(file, offset + done, into.subspan(done, wanted)));
    done += read;
    if (read < wanted) break;
  }
  return done;
}

}  // namespace bigdir
