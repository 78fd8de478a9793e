#include "ops/path/paths.h"

namespace bigdir {
namespace {

constexpr int kMaxLinksFollowed = 40;

std::string_view without_leading_slashes(std::string_view path) {
  return path.substr(std::min(path.find_first_not_of('/'), path.size()));
}

Result<Attr> as_directory(const Located& place) {
  if (!place.attr) return Error(ENOENT);
  if (!place.attr->is_directory()) return Error(ENOTDIR);
  return *place.attr;
}

}  // namespace

std::pair<std::string_view, std::string_view> split_last_name(std::string_view path) {
  const size_t start = path.rfind('/') + 1;
  return {path.substr(0, start), path.substr(start)};
}

Result<Located> Paths::locate(std::string_view path, LastLink last_link) const {
  return by_path([&] { return resolve(path, last_link, nullptr); });
}

Result<Located> Paths::find(std::string_view path, LastLink last_link) const {
  Result<Located> place = locate(path, last_link);
  if (place.ok() && !place->attr) return Error(ENOENT);
  return place;
}

Result<Attr> Paths::directory(std::string_view path) const {
  return as_directory(TRY(locate(path, LastLink::kFollow)));
}

Result<Attr> Paths::make_directories(std::string_view path, MakeDirectory make) const {
  return as_directory(TRY(resolve(path, LastLink::kFollow, &make)));
}

Result<Located> Paths::resolve(std::string_view path, LastLink last_link,
                               const MakeDirectory* make) const {
  if (path.find('\0') != std::string_view::npos) return Error(EINVAL);
  std::string spliced;
  Ino dir = root_;
  for (int links = 0; !(path = without_leading_slashes(path)).empty();) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(name.size());
    if (name == ".." && dir == root_) TRY(check_escape());
    if (name == "." || (name == ".." && dir == root_)) continue;

    const bool is_last = without_leading_slashes(path).empty() && name != "..";
    const bool ends_in_slash = !path.empty();
    Result<Attr> found = make == nullptr ? fs_.lookup(caller_, dir, name)
                                         : lookup_or_make(fs_, caller_, dir, name, *make);
    if (is_last && last_link == LastLink::kName && found.is(Error::kDamage)) {
      if (Result<Attr> type = fs_.lookup_damaged(caller_, dir, name); type.ok()) found = type;
    }
    if (is_last && found.code() == ENOENT)
      return Located{dir, std::string(name), {}, ends_in_slash};
    const Attr attr = TRY(found);

    const bool follows = !is_last || last_link == LastLink::kFollow ||
                         (last_link == LastLink::kKeep && ends_in_slash);
    if (S_ISLNK(attr.mode) && follows) {
      if (++links > kMaxLinksFollowed) return Error(ELOOP);
      spliced = TRY(fs_.read_link(attr.ino)).append(path);
      path = spliced;
      if (!path.starts_with('/')) continue;
      TRY(check_escape());
      dir = root_;
    } else if (ends_in_slash && !attr.is_directory()) {
      return Error(ENOTDIR);
    } else if (is_last) {
      return Located{dir, std::string(name), attr, ends_in_slash};
    } else {
      dir = attr.ino;
    }
  }
  return Located{dir, "", TRY(fs_.get_attr(dir))};
}

Result<Attr> lookup_or_make(Filesystem& fs, const Caller& caller, Ino dir, std::string_view name,
                            Paths::MakeDirectory make) {
  Result<Attr> found = fs.lookup(caller, dir, name);
  if (found.code() != ENOENT) return found;
  found = make({dir, name});
  return found.code() == EEXIST ? fs.lookup(caller, dir, name) : found;
}

Status Paths::check_escape() const {
  if (escape_ == Escape::kStayAtRoot) return {};
  return Error(EXDEV, "it leads outside the place");
}

}  // namespace bigdir
