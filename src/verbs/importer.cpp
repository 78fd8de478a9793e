#include "verbs/importer.h"

namespace bigdir::verbs {
namespace {

// Of hard links that wait for their files. A shared server must not hold more for one user.
constexpr uint64_t kMaxEarlyLinkBytes = 16 * kMiB;

// Without the slashes and dots that add nothing at its end.
Result<std::string_view> checked_member_path(std::string_view path) {
  for (size_t at = path.find(".."); at != std::string_view::npos; at = path.find("..", at + 1)) {
    if ((at == 0 || path[at - 1] == '/') && (at + 2 == path.size() || path[at + 2] == '/')) {
      return Error(EXDEV, "refused: '..' may lead outside the place");
    }
  }
  while (path.ends_with('/') || path.ends_with("/.") || path == ".") path.remove_suffix(1);
  return path;
}

bool needs_root(std::string_view xattr) {
  return xattr.starts_with("trusted.") || xattr.starts_with("security.");
}

NewFile plain_directory(const Credentials& who) {
  return {.owner = {who.uid, who.gid, S_IWGRP | S_IWOTH}, .what = {.mode = S_IFDIR | ACCESSPERMS}};
}

}  // namespace

Importer::Importer(const Paths& paths, Ino top, Problems& problems, Front& front)
    : paths_(paths.fs(), top, paths.who(), Escape::kRefuse),
      as_owner_(paths.who()),
      problems_(problems),
      front_(front) {
  as_owner_.overrides_own_modes = true;
}

Result<std::unique_ptr<Importer>> Importer::start(const Paths& paths, std::string_view place,
                                                  Problems& problems, Front& front) {
  if (paths.fs().traits().read_only) return Error(EROFS);
  Importer outside(paths, paths.root(), problems, front);
  const Result<Attr> top = paths.make_directories(
      place, [&](Ino dir, std::string_view name) { return outside.make_parent(dir, name); });
  front.settle();
  return std::make_unique<Importer>(paths, TRY(top).ino, problems, front);
}

Status Importer::add(const Member& member) {
  filling_.reset();
  return problems_.tolerate(member.path, place(member));
}

Status Importer::write(uint64_t offset, std::string_view bytes) {
  if (!filling_) return {};
  const Status written = write_fully(paths_.fs(), filling_->ino, offset, bytes);
  if (written.ok()) return {};
  const std::string path = std::move(filling_->path);
  filling_.reset();
  return problems_.tolerate(path, written);
}

Status Importer::end_contents(std::optional<uint64_t> size) {
  Status outcome;
  if (filling_ && size) outcome = problems_.tolerate(filling_->path, complete(*filling_, *size));
  filling_.reset();
  return outcome;
}

Status Importer::finish() {
  filling_.reset();
  for (const auto& [path, same_as] : std::exchange(early_links_, {})) {
    TRY(problems_.tolerate(
        path, place_hard_link({.path = path, .same_as = same_as}, /*may_defer=*/false)));
  }
  front_.settle();
  return paths_.fs().sync(paths_.root());
}

Status Importer::place(const Member& member) {
  const uint32_t mode = member.attr.mode;
  if (member.contents.size() > kSmallFileBytes) return Error(EMSGSIZE);
  if ((S_ISCHR(mode) || S_ISBLK(mode)) && !paths_.who().is_root()) return Error(EPERM);
  if (!member.same_as.empty()) return place_hard_link(member, /*may_defer=*/true);
  const Destination to = TRY(destination_of(member.path));
  if (S_ISDIR(mode)) return place_directory(member, to);

  const Credentials& rights = rights_in(parent_->described);
  const NewFile file = copy_of(member);
  if (member.streamed) {
    Hold draft(paths_.fs(), TRY(paths_.bulk().draft(rights, to.dir, file)));
    filling_.emplace(Filling{std::string(member.path),
                             draft.ino(),
                             *file.original,
                             {member.xattrs.begin(), member.xattrs.end()},
                             std::move(draft)});
    return {};
  }
  const Ino ino = note(to, TRY(paths_.bulk().put(rights, to, file)));
  set_xattrs(member.path, ino, member.xattrs);
  ++tally_.files;
  tally_.bytes += member.contents.size();
  return {};
}

Status Importer::place_directory(const Member& member, const Destination& to) {
  const Credentials& rights = rights_in(parent_->described);
  const Result<Attr> existing = paths_.bulk().peek(rights, to.dir, to.name);
  if (existing.ok() && existing->is_directory()) {
    TRY(describe_directory(member, *existing));
  } else {
    const Ino ino = note(to, TRY(paths_.bulk().put(rights, to, copy_of(member))));
    described_.insert(ino);
    set_xattrs(member.path, ino, member.xattrs);
  }
  ++tally_.files;
  return {};
}

Status Importer::describe_directory(const Member& member, const Attr& existing) {
  if (!paths_.who().owns(existing)) return {};  // It may be filled, but is not ours to change.
  const NewFile wanted = copy_of(member);
  AttrChange change{
      .mode = wanted.what.mode, .atime = member.attr.atime, .mtime = member.attr.mtime};
  if (paths_.who().is_root()) {
    change.uid = wanted.owner.uid;
    change.gid = wanted.owner.gid;
  } else {
    change.mode = (*change.mode & ~S_ISGID) | (existing.mode & S_ISGID);
  }
  TRY(paths_.fs().set_attr(existing.ino, change));
  set_xattrs(member.path, existing.ino, member.xattrs);
  front_.inode_changed(existing.ino);
  described_.insert(existing.ino);
  parent_.reset();
  return {};
}

Status Importer::place_hard_link(const Member& member, bool may_defer) {
  const Destination to = TRY(destination_of(member.path));
  const Result<Located> first =
      paths_.find(TRY(checked_member_path(member.same_as)), LastLink::kName);
  // A file from before this import may yet be replaced by it.
  const bool is_ours = first.ok() && first->attr->ino >= first_made_;
  if (!is_ours && may_defer) {
    early_link_bytes_ += sizeof early_links_[0] + member.path.size() + member.same_as.size();
    if (early_link_bytes_ > kMaxEarlyLinkBytes && !paths_.who().is_root()) {
      return Error(E2BIG, "too many hard links come before their files");
    }
    early_links_.emplace_back(member.path, member.same_as);
    return {};
  }
  if (!first.ok()) return first.error().within("its hard link to " + std::string(member.same_as));
  const Ino ino = first->attr->ino;
  const Placed placed = TRY(paths_.bulk().add_name(rights_in(parent_->described), to, ino));
  front_.name_changed(to.dir, to.name);
  front_.inode_changed(ino);
  if (placed.replaced != kNoIno) front_.inode_changed(placed.replaced);
  ++tally_.files;
  return {};
}

Status Importer::complete(Filling& file, uint64_t size) {
  TRY(paths_.fs().set_attr(file.ino,
                           {.size = size, .atime = file.times.atime, .mtime = file.times.mtime}));
  set_xattrs(file.path, file.ino, file.xattrs);
  const Destination to = TRY(destination_of(file.path));
  note(to, TRY(paths_.bulk().publish(rights_in(parent_->described), to, file.ino)));
  ++tally_.files;
  tally_.bytes += size;
  return {};
}

void Importer::set_xattrs(std::string_view path, Ino ino, std::span<const Xattr> xattrs) {
  for (const auto& [name, value] : xattrs) {
    if (!paths_.fs().traits().xattrs) {
      if (std::exchange(told_of_xattrs_, true)) return;
      return problems_.report(
          path, Error(EOPNOTSUPP, "no extended attributes are kept: mount with -o xattr"));
    }
    const Status set = needs_root(name) && !paths_.who().is_root()
                           ? Error(EPERM)
                           : paths_.fs().set_xattr(ino, name, value, XattrMode::kSet);
    if (!set.ok()) problems_.report(path, set.error().within("attribute " + name));
  }
  if (!xattrs.empty()) front_.inode_changed(ino);
}

Result<Destination> Importer::destination_of(std::string_view path) {
  const auto [parent_path, name] = split_last_name(TRY(checked_member_path(path)));
  if (!parent_ || parent_->path != parent_path) {
    const Attr attr = TRY(paths_.make_directories(
        parent_path, [&](Ino dir, std::string_view missing) { return make_parent(dir, missing); }));
    parent_ = {std::string(parent_path), attr, described_.contains(attr.ino)};
  }
  return Destination{.dir = parent_->attr.ino,
                     .name = name.empty() ? "." : name,
                     .replaces = true,
                     .keeps_directory_mtime = parent_->described};
}

Result<Ino> Importer::make_parent(Ino dir, std::string_view name) {
  const bool described = described_.contains(dir);
  const Destination to{.dir = dir, .name = name, .keeps_directory_mtime = described};
  return note(to, TRY(paths_.bulk().put(rights_in(described), to, plain_directory(paths_.who()))));
}

const Credentials& Importer::rights_in(bool described) const {
  return described ? as_owner_ : paths_.who();
}

NewFile Importer::copy_of(const Member& member) const {
  const Attr& attr = member.attr;
  NewFile file{.owner = {attr.uid, attr.gid},
               .what = {attr.mode, attr.device, member.target},
               .contents = member.contents,
               .original = FileTimes{attr.atime, attr.mtime}};
  if (const Credentials& who = paths_.who(); !who.is_root()) {
    const bool inherits_group = (parent_->attr.mode & S_ISGID) != 0;
    file.owner = {who.uid, inherits_group ? parent_->attr.gid : who.gid};
    file.what.mode &= ~(S_ISUID | S_ISGID);
    if (inherits_group && attr.is_directory()) file.what.mode |= S_ISGID;
  }
  return file;
}

Ino Importer::note(const Destination& to, const Placed& placed) {
  first_made_ = std::min(first_made_, placed.ino);
  front_.name_changed(to.dir, to.name);
  if (placed.replaced != kNoIno) front_.inode_changed(placed.replaced);
  return placed.ino;
}

}  // namespace bigdir::verbs
