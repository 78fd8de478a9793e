// Opening a volume, and the operations on names.

#include "client/lib/shared.h"

namespace bigdir {
inline namespace v2 {
namespace {

Status make_at(Session& session, std::string_view path, const NewInode& what) {
  const Paths& paths = session.paths;
  const Located place = TRY(paths.locate(path, LastLink::kName));
  if (place.attr) return Error(EEXIST);
  if (place.ends_in_slash && !S_ISDIR(what.mode)) return Error(ENOENT);
  TRY(session.fs->make(session.process->caller(), {place.dir, place.name}, what));
  return {};
}

Status remove_at(const Paths& paths, std::string_view path, Reach reach) {
  const Located place = TRY(paths.find(path, LastLink::kName));
  if (place.name.empty()) return Error(EINVAL);
  TRY(paths.fs().remove(paths.caller(), place.dir, place.name, {reach}));
  return {};
}

}  // namespace

Volume::Volume(const std::string& location, Mode mode, const Options& options)
    : shared_(Shared::value_of(Shared::open(location, mode, options), location)) {}

struct stat Volume::stat(std::string_view path) const {
  const auto find = [&](Session& session) { return session.paths.find(path, LastLink::kFollow); };
  return stat_of(*Shared::of(*this)->call(path, find).attr);
}

struct stat Volume::lstat(std::string_view path) const {
  const auto find = [&](Session& session) { return session.paths.find(path, LastLink::kKeep); };
  return stat_of(*Shared::of(*this)->call(path, find).attr);
}

bool Volume::exists(std::string_view path, Link link) const {
  return Shared::of(*this)->call(path, [&](Session& session) -> Result<bool> {
    const Result<Located> found = session.paths.find(path, last_link_of(link));
    for (const int absence : {ENOENT, ENOTDIR, ELOOP, ENAMETOOLONG}) {
      if (found.code() == absence) return false;
    }
    TRY(found);
    return true;
  });
}

uint64_t Volume::count(std::string_view path) const {
  return Shared::of(*this)->call(path, [&](Session& session) -> Result<uint64_t> {
    return session.fs->count_entries(session.paths.caller(),
                                     TRY(session.paths.directory(path)).ino);
  });
}

std::string Volume::read_link(std::string_view path) const {
  return Shared::of(*this)->call(path, [&](Session& session) -> Result<std::string> {
    return session.fs->read_link(TRY(session.paths.find(path, LastLink::kKeep)).attr->ino);
  });
}

void Volume::make_directory(std::string_view path, mode_t mode) {
  Shared::of(*this)->call(path, [&](Session& session) {
    return make_at(session, path, {.mode = S_IFDIR | (mode & ALLPERMS)});
  });
}

void Volume::make_directories(std::string_view path) {
  Shared::of(*this)->call(path, [&](Session& session) {
    const Caller caller = session.process->caller();
    return session.paths.make_directories(path, [&](const Destination& to) {
      return session.fs->make(caller, to, {.mode = S_IFDIR | ACCESSPERMS});
    });
  });
}

void Volume::make_symlink(std::string_view target, std::string_view path) {
  Shared::of(*this)->call(path, [&](Session& session) {
    return make_at(session, path, {.mode = S_IFLNK, .symlink_target = target});
  });
}

void Volume::make_hard_link(std::string_view existing, std::string_view path) {
  const Ino file{lstat(existing).st_ino};
  Shared::of(*this)->call(path, [&](Session& session) -> Status {
    const Located place = TRY(session.paths.locate(path, LastLink::kName));
    if (place.attr) return Error(EEXIST);
    if (place.ends_in_slash) return Error(ENOENT);
    TRY(session.fs->link(session.paths.caller(), file, {place.dir, place.name}));
    return {};
  });
}

void Volume::rename(std::string_view from, std::string_view to) {
  Shared::of(*this)->call(from, [&](Session& session) -> Status {
    const Located old_place = TRY(session.paths.find(from, LastLink::kName));
    const Located new_place = TRY(session.paths.locate(to, LastLink::kName));
    if (old_place.name.empty() || new_place.name.empty()) return Error(EBUSY);
    if (new_place.ends_in_slash && !old_place.attr->is_directory()) return Error(ENOTDIR);
    return session.fs->rename(session.paths.caller(),
                              {old_place.dir, old_place.name, new_place.dir, new_place.name});
  });
}

void Volume::remove(std::string_view path) {
  Shared::of(*this)->call(
      path, [&](Session& session) { return remove_at(session.paths, path, Reach::kOne); });
}

void Volume::remove_tree(std::string_view path) {
  Shared::of(*this)->call(
      path, [&](Session& session) { return remove_at(session.paths, path, Reach::kTree); });
}

void Volume::sync() {
  Shared& shared = *Shared::of(*this);
  shared.call(shared.source().name, [](Session& session) {
    Status stored = session.sync(/*is_last=*/false);
    session.is_failure_reported = !stored.ok() && !stored.is(Error::kInterrupted);
    return stored;
  });
}

void Volume::close() {
  if (shared_ == nullptr) return;
  const InterruptScope scope([this] { return shared_->poll_interrupted(); });
  Shared::value_of(shared_->close(), shared_->source().name);
}

}  // namespace v2
}  // namespace bigdir
