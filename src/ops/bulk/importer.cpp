#include "ops/bulk/importer.h"

#include "base/text.h"
#include "ops/bulk/acl_rules.h"

namespace bigdir::ops {
namespace {

// Bounds a shared server's memory for hard links that arrive before their files.
constexpr uint64_t kMaxDeferredLinkBytes = 16 * kMiB;

constexpr NewInode kPlainDirectory{.mode = S_IFDIR | ACCESSPERMS};

// Refuses "..", and strips trailing slashes and "." components.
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

Importer::Importer(const Paths& paths, ImportRules rules, Problems& problems)
    : paths_(paths),
      rules_(std::move(rules)),
      fs_(paths.fs()),
      caller_(paths_.caller()),
      as_owner_(caller_),
      problems_(problems) {
  if (rules_.updates || rules_.deletes) kept_.emplace();
  as_owner_.overrides_own_modes = true;
  // `copy_of` clears every set-id bit but the one that a directory inherits, which must stay.
  if (!caller_.is_root()) as_owner_.capabilities = capability_bit(CAP_FSETID);
}

Result<std::unique_ptr<Importer>> Importer::start(const Paths& paths, std::string_view place,
                                                  const ImportRules& rules, Problems& problems) {
  LocalFilesystem& fs = paths.fs();
  if (fs.traits().read_only) return Error(EROFS);
  Caller caller = paths.caller();
  caller.umask = rules.umask;
  const Attr top = TRY(paths.make_directories(
      place, [&](const Destination& to) { return fs.make(caller, to, kPlainDirectory); }));
  return std::make_unique<Importer>(Paths(fs, top.ino, caller, Escape::kRefuse), rules, problems);
}

Status Importer::add(const Member& member) {
  streamed_.reset();
  return problems_.tolerate(member.path, place(member));
}

Status Importer::write(uint64_t offset, std::string_view bytes) {
  if (!streamed_) return {};
  const Status written = write_fully(fs_, as_owner_, streamed_->inode.ino(), offset, bytes);
  if (written.ok()) return {};
  const std::string path = std::move(streamed_->path);
  streamed_.reset();
  return problems_.tolerate(path, written);
}

Status Importer::end_contents(std::optional<uint64_t> size) {
  Status outcome;
  if (streamed_ && size) outcome = problems_.tolerate(streamed_->path, complete(*streamed_, *size));
  streamed_.reset();
  return outcome;
}

Result<std::vector<bool>> Importer::find_unchanged(std::string_view batch) {
  std::vector<bool> answers;
  std::optional<std::string> parent_path;
  Result<Ino> parent = Error(ENOENT);
  const auto is_unchanged = [&](const Member& member) -> Result<bool> {
    const auto [path, name] = split_last_name(TRY(checked_member_path(member.path)));
    if (parent_path != path) parent = existing_directory(parent_path.emplace(path));
    return keep_if_unchanged(caller_, TRY(parent), name, member.attr);
  };
  VisitingSink sink([&](const Member& member) -> Status {
    const Result<bool> answer = is_unchanged(member);
    if (answer.gave_up()) return answer.error();
    answers.push_back(answer.ok() && *answer);
    return {};
  });
  TRY(replay(batch, sink, problems_));
  return answers;
}

Status Importer::finish(Stream stream) {
  streamed_.reset();
  for (const auto& [path, link_to] : std::exchange(deferred_links_, {})) {
    TRY(check_interrupt());
    TRY(problems_.tolerate(
        path, place_hard_link({.path = path, .link_to = link_to}, /*may_defer=*/false)));
  }
  Status swept;
  if (rules_.deletes && stream == Stream::kWhole) {
    const Paths as_owner(fs_, paths_.root(), as_owner_, Escape::kRefuse);
    swept = kept_->remove_rest(as_owner, rules_.excluded, problems_);
  }
  TRY(fs_.sync(paths_.root()));
  return swept;
}

Status Importer::place(const Member& member) {
  const uint32_t mode = member.attr.mode;
  if (member.contents.size() > kSmallFileBytes) return Error(EMSGSIZE);
  if ((S_ISCHR(mode) || S_ISBLK(mode)) && !caller_.is_root()) return Error(EPERM);
  if (!member.link_to.empty()) return place_hard_link(member, /*may_defer=*/true);
  const Destination to = TRY(destination_of(member.path));
  if (S_ISDIR(mode)) return place_directory(member, to);
  if (TRY(keep_if_unchanged(caller_in(to), to.dir, to.name, member.attr))) return {};

  const NewInode file = copy_of(member);
  if (member.streamed) {
    InodeRef unnamed(fs_, TRY(fs_.create(caller_in(to), to, file, O_TMPFILE | O_WRONLY)).attr.ino);
    streamed_.emplace(StreamedFile{std::string(member.path),
                                   *file.original,
                                   {member.xattrs.begin(), member.xattrs.end()},
                                   std::move(unnamed)});
    return {};
  }
  const Ino ino = TRY(create_name(to, [&] { return make(to, file); })).ino;
  TRY(set_xattrs(member.path, ino, member.xattrs));
  ++tally_.files;
  tally_.bytes += member.contents.size();
  return {};
}

Status Importer::place_directory(const Member& member, const Destination& to) {
  const Result<Attr> existing = fs_.lookup(caller_in(to), to.dir, to.name);
  if (existing.ok() && existing->is_directory()) {
    if (kept_) kept_->keep_inode(existing->ino);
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
  const bool is_unchanged = rules_.updates && agrees(member.attr, existing);
  if (!is_unchanged) TRY(fs_.set_attr(as_owner_, existing.ino, change));
  described_.insert(existing.ino);
  if (ancestors_.back().ino == existing.ino) ancestors_.clear();
  return set_xattrs(member.path, existing.ino, member.xattrs);
}

Status Importer::place_hard_link(const Member& member, bool may_defer) {
  const Destination to = TRY(destination_of(member.path));
  if (kept_) kept_->keep_name(to.dir, to.name);
  const Result<Located> first =
      paths_.find(TRY(checked_member_path(member.link_to)), LastLink::kName);
  // A file from before this import may yet be replaced by it.
  const bool is_ours =
      first.ok() && (first->attr->ino >= first_made_ ||
                     (kept_ && kept_->contains(first->dir, first->name, first->attr->ino)));
  if (!is_ours && may_defer) {
    deferred_link_bytes_ += sizeof deferred_links_[0] + member.path.size() + member.link_to.size();
    if (deferred_link_bytes_ > kMaxDeferredLinkBytes && !caller_.is_root()) {
      return Error(E2BIG, "too many hard links come before their files");
    }
    deferred_links_.emplace_back(member.path, member.link_to);
    return {};
  }
  if (!first.ok()) return first.error().within("its hard link to " + std::string(member.link_to));
  if (rules_.updates) {
    const Result<Attr> existing = fs_.lookup(caller_in(to), to.dir, to.name);
    if (existing.ok() && existing->ino == first->attr->ino) return {};
  }
  if (!caller_.owns(*first->attr)) return Error(EPERM);
  TRY(create_name(to, [&] { return fs_.link(caller_in(to), first->attr->ino, to); }));
  ++tally_.files;
  return {};
}

Status Importer::complete(StreamedFile& file, uint64_t size) {
  const Ino ino = file.inode.ino();
  TRY(fs_.set_attr(as_owner_, ino,
                   {.size = size, .atime = file.original.atime, .mtime = file.original.mtime}));
  TRY(set_xattrs(file.path, ino, file.xattrs));
  const Destination to = TRY(destination_of(file.path));
  TRY(create_name(to, [&] { return fs_.link(caller_in(to), ino, to); }));
  note_made(ino);
  ++tally_.files;
  tally_.bytes += size;
  return {};
}

Status Importer::set_xattrs(std::string_view path, Ino ino, std::span<const Xattr> xattrs) {
  if (xattrs.empty()) return {};
  if (!fs_.traits().xattrs) {
    if (std::exchange(reported_noxattr_, true)) return {};
    problems_.report(path,
                     Error(EOPNOTSUPP, "with noxattr, no extended attributes or ACLs are kept"));
    return {};
  }
  const Result<std::vector<Status>> outcomes = fs_.set_xattrs(as_owner_, ino, xattrs);
  if (outcomes.code() == E2BIG) return problems_.skip(path, outcomes.error().within("attributes"));
  if (!outcomes.ok()) return outcomes.error();
  for (size_t i = 0; i < xattrs.size(); ++i) {
    const Status& set = (*outcomes)[i];
    if (!set.ok()) problems_.report(path, set.error().within("attribute " + xattrs[i].name));
  }
  return {};
}

bool Importer::agrees(const Attr& wanted, const Attr& existing) const {
  if (wanted.mtime != existing.mtime) return false;
  if (!caller_.is_root()) return ((wanted.mode ^ existing.mode) & ~kSetIdBits) == 0;
  return wanted.mode == existing.mode && wanted.uid == existing.uid && wanted.gid == existing.gid;
}

Result<bool> Importer::keep_if_unchanged(const Caller& caller, Ino dir, std::string_view name,
                                         const Attr& wanted) {
  if (!rules_.updates || !S_ISREG(wanted.mode)) return false;
  const Result<Attr> existing = fs_.lookup(caller, dir, name);
  if (existing.gave_up()) return existing.error();
  if (!existing.ok() || existing->size != wanted.size || !agrees(wanted, *existing)) return false;
  kept_->keep(dir, name, *existing);
  return true;
}

Result<Ino> Importer::existing_directory(std::string_view path) const {
  Ino dir = paths_.root();
  for (const std::string_view name : split(path, '/')) {
    const Attr found = TRY(fs_.lookup(caller_, dir, name));
    if (!found.is_directory()) return Error(ENOTDIR);
    dir = found.ino;
  }
  return dir;
}

Result<Destination> Importer::destination_of(std::string_view path) {
  const auto [parent_path, name] = split_last_name(TRY(checked_member_path(path)));
  if (ancestors_.empty() || parent_path_ != parent_path) TRY(resolve_parent(parent_path));
  return Destination{.dir = ancestors_.back().ino,
                     .name = name.empty() ? "." : name,
                     .replaces = true,
                     .keeps_directory_mtime = ancestors_.back().described};
}

Status Importer::resolve_parent(std::string_view path) {
  const auto enter = [&](const Attr& dir) {
    ancestors_.push_back({parent_path_.size(), dir.ino, dir.gid, (dir.mode & S_ISGID) != 0,
                          described_.contains(dir.ino)});
  };
  // A symbolic link may have been replaced since it was followed.
  if (std::exchange(followed_link_, false) || ancestors_.empty()) {
    ancestors_.clear();
    parent_path_.clear();
    enter(TRY(fs_.get_attr(paths_.root())));
  }
  while (!path.starts_with(parent_path_)) {
    ancestors_.pop_back();
    parent_path_.resize(ancestors_.back().path_size);
  }
  while (parent_path_.size() < path.size()) {
    const std::string_view further = path.substr(0, path.find('/', parent_path_.size()) + 1);
    const Attr dir = TRY(descend(further));
    parent_path_ += further.substr(parent_path_.size());
    enter(dir);
  }
  return {};
}

Result<Attr> Importer::descend(std::string_view path) {
  const Level& here = ancestors_.back();
  const std::string_view name = path.substr(here.path_size, path.size() - here.path_size - 1);
  if (name.empty() || name == ".") return fs_.get_attr(here.ino);
  const auto make_missing = [&](Destination to) {
    to.keeps_directory_mtime = described_.contains(to.dir);
    return make(to, kPlainDirectory);
  };
  Result<Attr> found =
      lookup_or_make(fs_, here.described ? as_owner_ : caller_, here.ino, name, make_missing);
  if (found.ok() && kept_) kept_->keep(here.ino, name, *found);
  if (!found.ok() || found->is_directory()) return found;
  followed_link_ = true;
  return paths_.make_directories(path, make_missing);
}

Result<Attr> Importer::create_name(const Destination& to, absl::FunctionRef<Result<Attr>()> take) {
  Result<Attr> placed = take();
  if (placed.code() != EISDIR || to.name == ".") return placed;
  const Time mtime = TRY(fs_.get_attr(to.dir)).mtime;
  const bool takes_tree = rules_.deletes && rules_.excluded.patterns.empty();
  TRY(fs_.remove(caller_in(to), to.dir, to.name, {takes_tree ? Reach::kTree : Reach::kOne}));
  if (to.keeps_directory_mtime) TRY(fs_.set_attr(as_owner_, to.dir, {.mtime = mtime}));
  return take();
}

Result<Attr> Importer::make(const Destination& to, const NewInode& what) {
  Result<Attr> made = fs_.make(caller_in(to), to, what);
  if (made.ok()) note_made(made->ino);
  return made;
}

void Importer::note_made(Ino ino) {
  first_made_ = std::min(first_made_, ino);
  if (kept_) kept_->keep_inode(ino);
}

NewInode Importer::copy_of(const Member& member) const {
  const Attr& attr = member.attr;
  // Setting the ACL restores the mode. Until then the file grants no more than the ACL would.
  NewInode file{mode_without_acl(attr.mode, member.xattrs), attr.device, member.target,
                member.contents, Original{attr.uid, attr.gid, attr.atime, attr.mtime}};
  if (!caller_.is_root()) {
    const bool inherits_group = ancestors_.back().is_set_gid;
    file.original->uid = caller_.uid;
    file.original->gid = inherits_group ? ancestors_.back().gid : caller_.gid;
    file.mode &= ~kSetIdBits;
    if (inherits_group && attr.is_directory()) file.mode |= S_ISGID;
  }
  return file;
}

}  // namespace bigdir::ops
