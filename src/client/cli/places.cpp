#include "client/cli/places.h"

#include "client/cli/interruption.h"
#include "client/cli/mount_options.h"
#include "client/cli/mount_plan.h"
#include "client/cli/verb.h"
#include "fs/name.h"
#include "ops/archive/host_place.h"
#include "server/control/remote_place.h"
#include "server/mountpoint.h"

namespace bigdir::cli {
namespace {

namespace host = std::filesystem;

std::string_view without_final_slashes(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

std::string last_name_of(std::string_view path) {
  const std::string_view name = split_last_name(without_final_slashes(path)).second;
  return name.empty() ? "/" : std::string(name);
}

// The server cannot see submounts, and would change files that one hides or makes read-only.
Status check_no_mount_below(const host::path& path) {
  for (const MountEntry& mount : TRY(read_mount_table())) {
    if (mount.mountpoint.starts_with(path.native() + '/')) {
      return Error(EBUSY, mount.mountpoint + " is a mountpoint; nothing was changed");
    }
  }
  return {};
}

// The kernel resolves as much of the path as exists, and leaves the last name to the server.
Result<OpenPlace> open_in_mount(const std::string& text, LastLink last_link, PlaceUse use) {
  const std::string name = last_name_of(text);
  const bool has_no_name = is_dots(name) || name == "/";
  const bool follows = has_no_name || last_link == LastLink::kFollow ||
                       (last_link == LastLink::kKeep && text.ends_with('/'));
  std::error_code error;
  const host::path given = host::absolute(without_final_slashes(text), error);
  if (!error) (void)host::symlink_status(given, error);
  const bool may_be_damaged = last_link == LastLink::kName && error.value() == EIO;
  if (error && error.value() != ENOENT && !may_be_damaged) return Error(error.value());
  const host::path whole = follows ? host::weakly_canonical(given, error)
                                   : host::weakly_canonical(given.parent_path(), error) / name;
  if (error) return Error(error.value());

  host::path anchor = whole;
  const bool is_directory = host::is_directory(host::symlink_status(whole, error));
  TRY(Interruption::check());
  if (!is_directory || !(has_no_name || TRY(find_mount(whole)).is_mountpoint())) {
    do {
      anchor = anchor.parent_path();
    } while (!host::exists(anchor, error) && !error && anchor.has_relative_path());
  }
  TRY(Interruption::check());
  const MountEntry mount = TRY(find_mount(anchor)).mount;
  if (!server::is_bigdir(mount)) {
    return Error(EINVAL, "neither VOLUME:/path nor a path in a bigdir mount");
  }
  if (use == PlaceUse::kChange && is_directory) TRY(check_no_mount_below(whole));
  const std::string rest =
      whole.lexically_relative(anchor).native() + (text.ends_with('/') ? "/" : "");
  // Only in a mounted directory does the kernel leave permissions to the server.
  if (use == PlaceUse::kWarm || !mount.option("default_permissions")) {
    raise_descriptor_limit();
    const auto sent = use == PlaceUse::kWarm ? ops::Sent::kHeaders : ops::Sent::kAll;
    return OpenPlace{ops::host_place(anchor, rest, sent), name, whole};
  }
  return OpenPlace{ops::remote_place(mount, anchor, rest), name, whole,
                   mount.source.starts_with('/') ? ops::HostId::at(mount.source) : ops::HostId()};
}

}  // namespace

std::optional<VolumePath> VolumePath::parse(const std::string& text) {
  const auto split_at = [&](size_t colon) {
    return VolumePath{text.substr(0, colon), colon < text.size() ? text.substr(colon + 1) : ""};
  };
  if (constexpr std::string_view kBucket = "s3://"; text.starts_with(kBucket)) {
    return split_at(std::min(text.find(':', kBucket.size()), text.size()));
  }
  std::error_code error;
  if (host::exists(host::symlink_status(text, error)) || error == std::errc::interrupted)
    return std::nullopt;
  std::optional<VolumePath> guess;
  for (size_t colon = 0; (colon = text.find(':', colon + 1)) != std::string::npos;) {
    if (host::is_regular_file(text.substr(0, colon), error)) return split_at(colon);
    const bool ends_a_name = colon + 1 == text.size() || text[colon + 1] == '/';
    if (!guess && ends_a_name && !host::exists(text.substr(0, colon + 1), error)) {
      guess = split_at(colon);
    }
  }
  return guess;
}

Result<Source> existing_volume(const std::string& name) {
  Source source = TRY(parse_source(name));
  if (source.kind != SourceKind::kVolume) return Error(EINVAL, name + ": not a volume");
  if (!source.in_bucket() && !TRY(source_exists(source, {}))) {
    return Error(ENOENT, name + ": no such volume; 'bigdir create' makes one");
  }
  return source;
}

Result<OpenPlace> Places::open(const std::string& text, LastLink last_link) {
  if (text.empty()) return Error(ENOENT, "the place is empty");
  if (const std::optional<VolumePath> where = VolumePath::parse(text)) {
    return open_in_volume(*where, last_link);
  }
  // A signal ends only the one call that is waiting for a mount. The next would wait again.
  TRY(Interruption::check());
  if (!option_lists_.empty()) return Error(EINVAL, text + ": options apply only to VOLUME:/path");
  return with_name(text, open_in_mount(text, last_link, use_));
}

Result<OpenPlace> Places::open_in_volume(const VolumePath& where, LastLink last_link) {
  const Source source = TRY(existing_volume(where.volume));
  if (volume_ == nullptr || source.location != location_) {
    TRY(close());
    SourceOptions options = TRY(parse_mount_options(source, option_lists_)).source;
    options.read_only |= use_ != PlaceUse::kChange;
    OpenedVolume opened = TRY(open_volume_source(source, options));
    volume_ = std::move(opened.fs);
    store_ = &opened.store;
    location_ = source.location;
  }
  return OpenPlace{ops::local_place(paths(), where.path, last_link),
                   last_name_of(where.path),
                   {},
                   source.in_bucket() ? ops::HostId() : ops::HostId::at(source.location),
                   store_};
}

Status Places::create_volume(const std::string& text) const {
  const std::optional<VolumePath> where = VolumePath::parse(text);
  if (!where) return Error(EINVAL, text + ": --create takes VOLUME:/path");
  const Source source = TRY(parse_source(where->volume));
  if (source.kind != SourceKind::kVolume) return Error(EINVAL, where->volume + ": not a volume");
  const SourceOptions options = TRY(parse_mount_options(source, option_lists_)).source;
  return TRY(source_exists(source, options)) ? Status() : create_source(source, options);
}

// Whoever can open a volume can do anything to its bytes, so no permissions apply.
Paths Places::paths() const { return {*volume_, kRootIno, Caller::checked(), Escape::kStayAtRoot}; }

Result<bool> Places::lies_within(std::string_view inner, std::string_view outer) const {
  const Paths all = paths();
  const Ino top = TRY(all.find(outer, LastLink::kFollow)).attr->ino;
  while (all.directory(inner).code() == ENOENT && !inner.empty() && inner != "/") {
    inner = split_last_name(without_final_slashes(inner)).first;
  }
  Ino dir = TRY(all.directory(inner)).ino;
  while (dir != top && dir != kRootIno) dir = TRY(all.fs().lookup(all.caller(), dir, "..")).ino;
  return dir == top;
}

Status Places::close() {
  const std::unique_ptr<Filesystem> volume = std::move(volume_);
  return volume == nullptr ? Status() : volume->close();
}

}  // namespace bigdir::cli
