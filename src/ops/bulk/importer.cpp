#include "ops/bulk/importer.h"

#include "ops/bulk/acl_rules.h"

namespace bigdir::ops {
namespace {

// Of hard links that wait for their files. A shared server must not hold more for one user.
constexpr uint64_t kMaxEarlyLinkBytes = 16 * kMiB;

constexpr NewInode kPlainDirectory{.mode = S_IFDIR | ACCESSPERMS};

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

}  // namespace

Importer::Importer(const Paths& paths, Problems& problems)
    : paths_(paths),
      fs_(paths.fs()),
      caller_(paths_.caller()),
      as_owner_(caller_),
      problems_(problems) {
  as_owner_.overrides_own_modes = true;
  // `copy_of` clears every set-id bit but the one that a directory inherits, which must stay.
  if (!caller_.is_root()) as_owner_.capabilities = capability_bit(CAP_FSETID);
}

Result<std::unique_ptr<Importer>> Importer::start(const Paths& paths, std::string_view place,
                                                  uint32_t umask, Problems& problems) {
  LocalFilesystem& fs = paths.fs();
  if (fs.traits().read_only) return Error(EROFS);
  Caller caller = paths.caller();
  caller.umask = umask;
  const Attr top = TRY(paths.make_directories(
      place, [&](const Destination& to) { return fs.make(caller, to, kPlainDirectory); }));
  return std::make_unique<Importer>(Paths(fs, top.ino, caller, Escape::kRefuse), problems);
}

Status Importer::add(const Member& member) {
  filling_.reset();
  return problems_.tolerate(member.path, place(member));
}

Status Importer::write(uint64_t offset, std::string_view bytes) {
  if (!filling_) return {};
  const Status written = write_onward(fs_, as_owner_, filling_->inode.ino(), offset, bytes);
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
  return fs_.sync(paths_.root());
}

Status Importer::place(const Member& member) {
  const uint32_t mode = member.attr.mode;
  if (member.contents.size() > kSmallFileBytes) return Error(EMSGSIZE);
  if ((S_ISCHR(mode) || S_ISBLK(mode)) && !caller_.is_root()) return Error(EPERM);
  if (!member.same_as.empty()) return place_hard_link(member, /*may_defer=*/true);
  const Destination to = TRY(destination_of(member.path));
  if (S_ISDIR(mode)) return place_directory(member, to);

  const NewInode file = copy_of(member);
  if (member.streamed) {
    InodeRef unnamed(fs_, TRY(fs_.create(caller_in(to), to, file, O_TMPFILE | O_WRONLY)).attr.ino);
    filling_.emplace(Filling{std::string(member.path),
                             *file.original,
                             {member.xattrs.begin(), member.xattrs.end()},
                             std::move(unnamed)});
    return {};
  }
  const Ino ino = TRY(take_name(to, [&] { return make(to, file); })).ino;
  TRY(set_xattrs(member.path, ino, member.xattrs));
  ++tally_.files;
  tally_.bytes += member.contents.size();
  return {};
}

Status Importer::place_directory(const Member& member, const Destination& to) {
  const Result<Attr> existing = fs_.lookup(caller_in(to), to.dir, to.name);
  if (existing.ok() && existing->is_directory()) {
    TRY(describe_directory(member, *existing));
  } else {
    const Ino ino = TRY(make(to, copy_of(member))).ino;
    described_.insert(ino);
    TRY(set_xattrs(member.path, ino, member.xattrs));
  }
  ++tally_.files;
  return {};
}

Status Importer::describe_directory(const Member& member, const Attr& existing) {
  if (!caller_.owns(existing)) return {};  // It may be filled, but is not ours to change.
  const NewInode wanted = copy_of(member);
  AttrChange change{.mode = wanted.mode, .atime = member.attr.atime, .mtime = member.attr.mtime};
  if (caller_.is_root()) {
    change.uid = wanted.original->uid;
    change.gid = wanted.original->gid;
  } else {
    change.mode = (*change.mode & ~S_ISGID) | (existing.mode & S_ISGID);
  }
  TRY(fs_.set_attr(as_owner_, existing.ino, change));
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
    if (early_link_bytes_ > kMaxEarlyLinkBytes && !caller_.is_root()) {
      return Error(E2BIG, "too many hard links come before their files");
    }
    early_links_.emplace_back(member.path, member.same_as);
    return {};
  }
  if (!first.ok()) return first.error().within("its hard link to " + std::string(member.same_as));
  if (!caller_.owns(*first->attr)) return Error(EPERM);
  TRY(take_name(to, [&] { return fs_.link(caller_in(to), first->attr->ino, to); }));
  ++tally_.files;
  return {};
}

Status Importer::complete(Filling& file, uint64_t size) {
  const Ino ino = file.inode.ino();
  TRY(fs_.set_attr(as_owner_, ino,
                   {.size = size, .atime = file.original.atime, .mtime = file.original.mtime}));
  TRY(set_xattrs(file.path, ino, file.xattrs));
  const Destination to = TRY(destination_of(file.path));
  TRY(take_name(to, [&] { return fs_.link(caller_in(to), ino, to); }));
  first_made_ = std::min(first_made_, ino);
  ++tally_.files;
  tally_.bytes += size;
  return {};
}

Status Importer::set_xattrs(std::string_view path, Ino ino, std::span<const Xattr> xattrs) {
  if (xattrs.empty()) return {};
  if (!fs_.traits().xattrs) {
    if (std::exchange(told_of_xattrs_, true)) return {};
    problems_.report(path,
                     Error(EOPNOTSUPP, "with noxattr, no extended attributes or ACLs are kept"));
    return {};
  }
  const Result<std::vector<Status>> outcomes = fs_.set_xattrs(as_owner_, ino, xattrs);
  if (outcomes.code() == E2BIG)
    return problems_.pass_over(path, outcomes.error().within("attributes"));
  if (!outcomes.ok()) return outcomes.error();
  for (size_t i = 0; i < xattrs.size(); ++i) {
    const Status& set = (*outcomes)[i];
    if (!set.ok()) problems_.report(path, set.error().within("attribute " + xattrs[i].name));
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
    enter(TRY(fs_.get_attr(paths_.root())));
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
  if (name.empty() || name == ".") return fs_.get_attr(here.ino);
  const auto make_missing = [&](const Destination& to) { return make_parent(to); };
  Result<Attr> found =
      lookup_or_make(fs_, here.described ? as_owner_ : caller_, here.ino, name, make_missing);
  if (!found.ok() || found->is_directory()) return found;
  way_has_link_ = true;
  return paths_.make_directories(path, make_missing);
}

Result<Attr> Importer::take_name(const Destination& to, absl::FunctionRef<Result<Attr>()> take) {
  Result<Attr> placed = take();
  if (placed.code() != EISDIR || to.name == ".") return placed;
  const Time mtime = TRY(fs_.get_attr(to.dir)).mtime;
  TRY(fs_.rmdir(caller_in(to), to.dir, to.name));
  if (to.keeps_directory_mtime) TRY(fs_.set_attr(as_owner_, to.dir, {.mtime = mtime}));
  return take();
}

Result<Attr> Importer::make(const Destination& to, const NewInode& what) {
  Result<Attr> made = fs_.make(caller_in(to), to, what);
  if (made.ok()) first_made_ = std::min(first_made_, made->ino);
  return made;
}

Result<Attr> Importer::make_parent(Destination to) {
  to.keeps_directory_mtime = described_.contains(to.dir);
  return make(to, kPlainDirectory);
}

const Caller& Importer::caller_in(const Destination& to) const {
  const bool is_described = to.keeps_directory_mtime;
  return is_described ? as_owner_ : caller_;
}

NewInode Importer::copy_of(const Member& member) const {
  const Attr& attr = member.attr;
  // Setting the ACL gives the mode back. Until then, or if that fails, nobody has more rights.
  NewInode file{mode_without_acl(attr.mode, member.xattrs), attr.device, member.target,
                member.contents, Original{attr.uid, attr.gid, attr.atime, attr.mtime}};
  if (!caller_.is_root()) {
    const bool inherits_group = way_.back().hands_down_group;
    file.original->uid = caller_.uid;
    file.original->gid = inherits_group ? way_.back().gid : caller_.gid;
    file.mode &= ~kSetIdBits;
    if (inherits_group && attr.is_directory()) file.mode |= S_ISGID;
  }
  return file;
}

}  // namespace bigdir::ops
