// Paths, as far as they only lead down from an anchor. Above it lies what the client may not be
// able to reach, and only the kernel knows.

#include "fs/name.h"
#include "server/bypass/executor.h"

namespace bigdir::bypass {
namespace {

// Well below the kernel's limit, part of which the way to the anchor may have used.
constexpr int kMaxLinks = 8;

Result<std::string> name_of(Filesystem& fs, const Caller& caller, Ino parent, Ino dir) {
  const std::unique_ptr<Listing> listing = TRY(fs.open_dir(caller, parent));
  std::string name;
  for (Position after = kDotDotPosition, before{}; name.empty();) {
    if (std::exchange(before, after) == after) return Error(ENOENT);
    TRY(listing->read(after, Detail::kNames, [&](const ListedEntry& entry) {
      after = entry.position;
      if (entry.ino == dir) name = entry.name;
      return name.empty();
    }));
  }
  return name;
}

}  // namespace

Result<Attr> Executor::walk(Ino dir, std::string_view path, bool follows, bool pins, int& links) {
  if (path.empty() || path.starts_with('/')) return decline(Fallback::kPath);
  for (;;) {
    const std::string_view name = path.substr(0, path.find('/'));
    const bool has_slash = name.size() < path.size();
    path.remove_prefix(std::min(path.find_first_not_of('/', name.size()), path.size()));
    if (name == "..") return decline(Fallback::kPath);
    // The next lookup makes the same check.
    if (name == "." && !path.empty()) continue;

    const bool pins_this = pins && path.empty();
    Result<Attr> found = fs_.lookup(caller_.counting_lookups(pins_this), dir, name);
    // In a directory that has been removed, the kernel still finds this.
    if (name == "." && found.code() == ENOENT) return decline(Fallback::kPath);
    if (found.ok() && S_ISLNK(found->mode) && (follows || has_slash)) {
      if (pins_this) fs_.unpin(found->ino);
      // fs.protected_symlinks may forbid it.
      if (++links > kMaxLinks ||
          (found->uid != caller_.uid && (TRY(fs_.get_attr(dir)).mode & S_ISVTX) != 0)) {
        return decline(Fallback::kPath);
      }
      found = walk(dir, TRY(fs_.read_link(found->ino)), /*follows=*/true, pins_this, links);
    }
    if (found.ok() && has_slash && !found->is_directory()) {
      if (pins_this) fs_.unpin(found->ino);
      return Error(ENOTDIR);
    }
    if (!found.ok() || path.empty()) return found;
    dir = found->ino;
  }
}

Result<Ino> Executor::directory_at(const Handle& from, std::string_view path, int& links) {
  if (path.empty() || path == "./") return from.ino;
  const uint64_t updates = mount_.updates.by_other_threads();
  if (std::exchange(updates_by_others_, updates) != updates) directories_.clear();
  if (const Ino known = directories_.find(from.ino, path); known != kNoIno) return known;
  const Ino found = TRY(walk(from.ino, path, /*follows=*/true, /*pins=*/false, links)).ino;
  if (links == 0 && reply_.is_cacheable) directories_.add(from.ino, path, found);
  return found;
}

Result<Attr> Executor::find(const Handle& from, bool follows, bool pins) {
  if (path_.empty() && !pins) return fs_.get_attr(from.ino);
  if (!rules_for(from).resolves_paths) return decline(Fallback::kMounts);
  int links = 0;
  const size_t start = path_.ends_with('/') ? 0 : path_.rfind('/') + 1;
  const Ino dir = TRY(directory_at(from, path_.substr(0, start), links));
  return walk(dir, path_.substr(start), follows, pins, links);
}

Result<Attr> Executor::find_to_change(const Handle& from) {
  TRY(check_writable(from));
  Result<Attr> file = find(from, (request_.flags & AT_SYMLINK_NOFOLLOW) == 0);
  if (file.ok() && !mount_.has_ids_of(*file)) return Error(EOVERFLOW);
  return file;
}

Result<Executor::Leaf> Executor::parent_of(const Handle& from, std::string_view path) {
  TRY(check_writable(from));
  if (!rules_for(from).resolves_paths) return decline(Fallback::kMounts);
  const size_t start = path.rfind('/') + 1;
  Leaf leaf{from.ino, path.substr(start)};
  if (leaf.name.empty() || is_dots(leaf.name)) return decline(Fallback::kPath);
  int links = 0;
  leaf.dir = TRY(directory_at(from, path.substr(0, start), links));
  if (mount_.users.is_complete() && mount_.groups.is_complete()) return leaf;
  const Result<Attr> occupant = fs_.lookup(caller_, leaf.dir, leaf.name);
  if (!mount_.has_ids_of(TRY(fs_.get_attr(leaf.dir))) ||
      (occupant.ok() && !mount_.has_ids_of(*occupant))) {
    return Error(EOVERFLOW);
  }
  return leaf;
}

// A file that has moved is handed over instead. But a directory has only one place in the kernel's
// tree, which getcwd shows.
Result<std::string> Executor::current_path(const Handle& handle) {
  int links = 0;
  const Result<Attr> found =
      walk(handle.anchor, handle.path, /*follows=*/true, /*pins=*/false, links);
  reply_.is_declined = false;
  if (found.ok() && found->ino == handle.ino) return handle.path;
  if (!handle.is_directory) return Error(ENOENT);

  // From the root to each, as inode numbers.
  const auto ancestry = [&](Ino dir) -> Result<std::vector<Ino>> {
    std::vector<Ino> line{dir};
    while (line.back() != kRootIno && line.size() < PATH_MAX) {
      line.push_back(TRY(fs_.lookup(caller_, line.back(), "..")).ino);
    }
    std::ranges::reverse(line);
    return line;
  };
  const std::vector<Ino> to_anchor = TRY(ancestry(handle.anchor));
  const std::vector<Ino> to_dir = TRY(ancestry(handle.ino));
  auto [up, down] = std::ranges::mismatch(to_anchor, to_dir);
  if (down == to_dir.begin()) return Error(ENAMETOOLONG);
  std::string path = ".";
  for (; up != to_anchor.end(); ++up) path += "/..";
  for (; down != to_dir.end(); ++down) path += "/" + TRY(name_of(fs_, caller_, down[-1], *down));
  return path;
}

}  // namespace bigdir::bypass
