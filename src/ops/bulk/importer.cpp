#include "ops/bulk/importer.h"

#include "ops/bulk/acl_rules.h"

namespace bigdir::ops {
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

}  // namespace

Importer::Importer(const Paths& paths, Ino top, uint32_t umask, Problems& problems, Front& front)
    : paths_(paths.fs(), top, paths.who(), Escape::kRefuse),
      as_owner_(paths.who()),
      umask_(umask),
      problems_(problems),
      front_(front) {
  as_owner_.overrides_own_modes = true;
}

Result<std::unique_ptr<Importer>> Importer::start(const Paths& paths, std::string_view place,
                                                  uint32_t umask, Problems& problems,
                                                  Front& front) {
  if (paths.fs().traits().read_only) return Error(EROFS);
  Importer outside(paths, paths.root(), umask, problems, front);
  const Result<Attr> top = paths.make_directories(
      place, [&](Ino dir, std::string_view name) { return outside.make_parent(dir, name); });
  front.settle();
  return std::make_unique<Importer>(paths, TRY(top).ino, umask, problems, front);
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
    TRY(check_interrupt());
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

  const Credentials& rights = rights_in(way_.back().described);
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
  const Ino ino = TRY(take_name(to, [&] { return paths_.bulk().put(rights, to, file); }));
  TRY(set_xattrs(member.path, ino, member.xattrs));
  ++tally_.files;
  tally_.bytes += member.contents.size();
  return {};
}

Status Importer::place_directory(const Member& member, const Destination& to) {
  const Credentials& rights = rights_in(way_.back().described);
  const Result<Attr> existing = paths_.bulk().peek(rights, to.dir, to.name);
  if (existing.ok() && existing->is_directory()) {
    TRY(describe_directory(member, *existing));
  } else {
    const Ino ino = note(to, TRY(paths_.bulk().put(rights, to, copy_of(member))));
    described_.insert(ino);
    TRY(set_xattrs(member.path, ino, member.xattrs));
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
  front_.inode_changed(existing.ino);
  described_.insert(existing.ino);
  if (way_.back().ino == existing.ino) way_.clear();
  return set_xattrs(member.path, existing.ino, member.xattrs);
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
  const Credentials& rights = rights_in(way_.back().described);
  const Ino earliest = first_made_;
  TRY(take_name(to, [&] { return paths_.bulk().add_name(rights, to, ino); }));
  first_made_ = earliest;  // The file may be from before this import.
  front_.inode_changed(ino);
  ++tally_.files;
  return {};
}

Status Importer::complete(Filling& file, uint64_t size) {
  TRY(paths_.fs().set_attr(file.ino,
                           {.size = size, .atime = file.times.atime, .mtime = file.times.mtime}));
  TRY(set_xattrs(file.path, file.ino, file.xattrs));
  const Destination to = TRY(destination_of(file.path));
  const Credentials& rights = rights_in(way_.back().described);
  TRY(take_name(to, [&] { return paths_.bulk().publish(rights, to, file.ino); }));
  ++tally_.files;
  tally_.bytes += size;
  return {};
}

Status Importer::set_xattrs(std::string_view path, Ino ino, std::span<const Xattr> xattrs) {
  if (xattrs.empty()) return {};
  if (!paths_.fs().traits().xattrs) {
    if (std::exchange(told_of_xattrs_, true)) return {};
    problems_.report(path,
                     Error(EOPNOTSUPP, "with noxattr, no extended attributes or ACLs are kept"));
    return {};
  }
  std::vector<Xattr> allowed;
  for (const Xattr& xattr : xattrs) {
    if (paths_.who().is_root() || !needs_root(xattr.name)) {
      allowed.push_back(xattr);
    } else {
      problems_.report(path, Error(EPERM).within("attribute " + xattr.name));
    }
  }
  const Result<std::vector<Status>> outcomes = paths_.bulk().set_xattrs(ino, allowed);
  front_.inode_changed(ino);
  if (outcomes.code() == E2BIG)
    return problems_.pass_over(path, outcomes.error().within("attributes"));
  if (!outcomes.ok()) return outcomes.error();
  for (size_t i = 0; i < allowed.size(); ++i) {
    const Status& set = (*outcomes)[i];
    if (!set.ok()) problems_.report(path, set.error().within("attribute " + allowed[i].name));
  }
  return {};
}

Result<Destination> Importer::destination_of(std::string_view path) {
  const auto [parent_path, name] = split_last_name(TRY(checked_member_path(path)));
  if (way_.empty() || way_path_ != parent_path) TRY(go_to(parent_path));
  return Destination{.dir = way_.back().ino,
                     .name = name.empty() ? "." : name,
                     .replaces = true,
                     .keeps_directory_mtime = way_.back().described};
}

Status Importer::go_to(std::string_view path) {
  const auto enter = [&](const Attr& dir) {
    way_.push_back({way_path_.size(), dir.ino, dir.gid, (dir.mode & S_ISGID) != 0,
                    described_.contains(dir.ino)});
  };
  // A symbolic link may have been replaced since it was followed.
  if (std::exchange(way_has_link_, false) || way_.empty()) {
    way_.clear();
    way_path_.clear();
    enter(TRY(paths_.fs().get_attr(paths_.root())));
  }
  while (!path.starts_with(way_path_)) {
    way_.pop_back();
    way_path_.resize(way_.back().path_size);
  }
  while (way_path_.size() < path.size()) {
    const std::string_view further = path.substr(0, path.find('/', way_path_.size()) + 1);
    const Attr dir = TRY(step_down(further));
    way_path_ += further.substr(way_path_.size());
    enter(dir);
  }
  return {};
}

Result<Attr> Importer::step_down(std::string_view path) {
  const Level& here = way_.back();
  const std::string_view name = path.substr(here.path_size, path.size() - here.path_size - 1);
  if (name.empty() || name == ".") return paths_.fs().get_attr(here.ino);
  const Credentials& rights = rights_in(here.described);
  Result<Attr> found = paths_.bulk().peek(rights, here.ino, name);
  if (found.code() == ENOENT) {
    const Result<Ino> made = make_parent(here.ino, name);
    if (!made.ok() && made.code() != EEXIST) return made.error();
    found = paths_.bulk().peek(rights, here.ino, name);
  }
  if (!found.ok() || found->is_directory()) return found;
  way_has_link_ = true;
  return paths_.make_directories(
      path, [&](Ino dir, std::string_view missing) { return make_parent(dir, missing); });
}

Result<Ino> Importer::take_name(const Destination& to, absl::FunctionRef<Result<Placed>()> take) {
  const Result<Placed> placed = take();
  if (placed.code() != EISDIR || to.name == ".") return note(to, TRY(placed));
  const Time mtime = TRY(paths_.fs().get_attr(to.dir)).mtime;
  TRY(remove_and_tell(
      paths_.bulk(), rights_in(way_.back().described), to.dir, to.name, Reach::kOne, front_,
      [] { return Status(); }, [](const Attr& occupant) { return occupant.is_directory(); }));
  if (to.keeps_directory_mtime) TRY(paths_.fs().set_attr(to.dir, {.mtime = mtime}));
  return note(to, TRY(take()));
}

Result<Ino> Importer::make_parent(Ino dir, std::string_view name) {
  const bool described = described_.contains(dir);
  const Destination to{.dir = dir, .name = name, .keeps_directory_mtime = described};
  const NewFile directory{.owner = {paths_.who().uid, paths_.who().gid, umask_},
                          .what = {.mode = S_IFDIR | ACCESSPERMS}};
  return note(to, TRY(paths_.bulk().put(rights_in(described), to, directory)));
}

const Credentials& Importer::rights_in(bool described) const {
  return described ? as_owner_ : paths_.who();
}

NewFile Importer::copy_of(const Member& member) const {
  const Attr& attr = member.attr;
  // Setting the ACL gives the mode back. Until then, or if that fails, nobody has more rights.
  NewFile file{.owner = {attr.uid, attr.gid},
               .what = {mode_without_acl(attr.mode, member.xattrs), attr.device, member.target},
               .contents = member.contents,
               .original = FileTimes{attr.atime, attr.mtime}};
  if (const Credentials& who = paths_.who(); !who.is_root()) {
    const bool inherits_group = way_.back().hands_down_group;
    file.owner = {who.uid, inherits_group ? way_.back().gid : who.gid};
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

}  // namespace bigdir::ops
