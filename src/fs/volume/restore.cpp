#include "fs/volume/restore.h"

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <deque>
#include <map>

#include "base/interrupt.h"
#include "base/text.h"
#include "engine/backend/forwarding_backend.h"
#include "engine/backend/staging_backend.h"
#include "engine/superblock.h"
#include "fs/name.h"
#include "fs/posix/posix.h"
#include "fs/volume/diff.h"

namespace bigdir {
namespace {

// Past so many changed paths, it compares the whole of both trees instead.
constexpr size_t kMaxGuidingPaths = 1'000'000;
constexpr size_t kNamesPerListing = 64;

using PathSet = absl::btree_set<std::string>;

Result<Attr> look_up(Filesystem& fs, std::span<const std::string_view> names) {
  Attr found = TRY(fs.get_attr(kRootIno));
  for (const std::string_view name : names)
    found = TRY(fs.lookup(Caller::checked().counting_lookups(false), found.ino, name));
  return found;
}

// Visits a file's bytes, but not its holes.
Status for_each_run(LocalFilesystem& fs, Ino file,
                    absl::FunctionRef<Status(uint64_t offset, std::string_view bytes)> visit) {
  std::string buffer;
  for (uint64_t offset = 0;;) {
    const Result<uint64_t> data = fs.seek(file, offset, Seek::kData);
    if (data.code() == ENXIO) return {};
    const uint64_t end = TRY(fs.seek(file, TRY(Result<uint64_t>(data)), Seek::kHole));
    for (offset = *data; offset < end; offset += buffer.size()) {
      TRY(check_interrupt());
      buffer.resize(std::min(end - offset, kMiB));
      TRY(fs.read(file, offset, buffer));
      TRY(visit(offset, buffer));
    }
  }
}

// Makes files of the present what they are in the past, and leaves those alone that still are.
class Restore {
 public:
  // `changed`, if it is given, has each path that differs, and its ancestors.
  Restore(LocalFilesystem& past, LocalFilesystem& present, const PathSet* changed)
      : past_(past), present_(present), changed_(changed) {}

  Status run(std::span<const std::string_view> names) {
    Level parent{TRY(past_.get_attr(kRootIno)), kRootIno, "", changed_ != nullptr};
    for (const std::string_view name : names.first(names.size() - 1)) {
      const Attr old = TRY(past_.lookup(caller_, parent.old.ino, name));
      std::optional<Attr> now = TRY(find(present_, parent.now, name));
      if (!old.is_directory() || (now && !now->is_directory())) return Error(ENOTDIR);
      if (!now) {
        now = TRY(make_like(old, parent.now, name));
        TRY(copy_attributes(old, now->ino));
      }
      parent = below(parent, name, old, now->ino);
    }
    TRY(restore(parent, names.back()));

    // Without recursion, since a tree may be of any depth.
    while (!levels_.empty()) {
      TRY(check_interrupt());
      Level& level = levels_.back();
      if (const std::optional<std::string> name = TRY(next_name(level))) {
        TRY(restore(level, *name));
      } else {
        TRY(copy_attributes(level.old, level.now));
        levels_.pop_back();
      }
    }
    return restore_quotas();
  }

 private:
  // A directory in both states.
  struct Level {
    Attr old;
    Ino now;
    std::string path;
    bool is_guided;  // It and its ancestors are the same inodes in both, so `changed_` applies.

    std::string last_guided;
    // Otherwise the names of the present are visited, and then those of the past.
    bool lists_past = false;
    std::unique_ptr<Listing> listing;
    Position after = kDotDotPosition;
    std::vector<std::string> names;
  };

  static Level below(const Level& parent, std::string_view name, const Attr& old, Ino now) {
    const bool is_guided = parent.is_guided && old.ino == now;
    return {old, now, is_guided ? fmt::format("{}/{}", parent.path, name) : "", is_guided};
  }

  Result<std::optional<Attr>> find(LocalFilesystem& fs, Ino dir, std::string_view name) const {
    Result<Attr> found = fs.lookup(caller_, dir, name);
    if (found.code() == ENOENT) return std::nullopt;
    return TRY(found);
  }

  std::optional<std::string> next_changed_name(Level& level) const {
    const std::string prefix = level.path + "/";
    auto next = changed_->upper_bound(prefix + level.last_guided);
    for (; next != changed_->end() && next->starts_with(prefix); ++next) {
      if (next->find('/', prefix.size()) == std::string::npos)
        return level.last_guided = next->substr(prefix.size());
    }
    return std::nullopt;
  }

  Result<std::optional<std::string>> next_name(Level& level) {
    if (level.is_guided) return next_changed_name(level);
    for (;;) {
      while (!level.names.empty()) {
        std::string name = std::move(level.names.back());
        level.names.pop_back();
        if (level.lists_past || !TRY(find(past_, level.old.ino, name))) return name;
      }
      if (!level.listing) {
        level.listing = TRY(level.lists_past ? past_.open_dir(caller_, level.old.ino)
                                             : present_.open_dir(caller_, level.now));
        level.after = kDotDotPosition;
      }
      TRY(level.listing->read(level.after, Detail::kNames, [&](const ListedEntry& entry) {
        if (level.names.size() == kNamesPerListing) return false;
        level.names.emplace_back(entry.name);
        level.after = entry.position;
        return true;
      }));
      std::ranges::reverse(level.names);
      if (!level.names.empty()) continue;
      level.listing = nullptr;
      if (std::exchange(level.lists_past, true)) return std::nullopt;
    }
  }

  // A directory is left in `levels_`, for its entries.
  Status restore(const Level& dir, std::string_view name) {
    const std::optional<Attr> old = TRY(find(past_, dir.old.ino, name));
    std::optional<Attr> now = TRY(find(present_, dir.now, name));
    if (old && now && !old->is_directory() && *old == *now) return {};
    if (now && !(old && old->is_directory() && now->is_directory())) {
      TRY(present_.remove(caller_, dir.now, name, {.reach = Reach::kTree}));
      now.reset();
    }
    if (!old) return {};
    if (!old->is_directory()) return restore_file(*old, dir.now, name);
    if (!now) now = TRY(make_like(*old, dir.now, name));
    levels_.push_back(below(dir, name, *old, now->ino));
    return {};
  }

  Status restore_file(const Attr& old, Ino dir, std::string_view name) {
    if (const auto copy = copies_.find(old.ino); copy != copies_.end()) {
      const Result<Attr> linked = present_.link(caller_, copy->second, {dir, name});
      if (linked.code() != EXDEV) return linked.ok() ? Status() : linked.error();
    }
    // Its last name may be in a removed tree, which is being freed meanwhile.
    const Result<bool> is_kept = old.links > 1 ? is_as_it_was(old) : false;
    if (!is_kept.is(Error::kNoInode) && TRY(is_kept)) {
      const Result<Attr> linked = present_.link(caller_, old.ino, {dir, name});
      if (linked.code() != EXDEV && !linked.is(Error::kNoInode))
        return linked.ok() ? Status() : linked.error();
    }
    const Ino copy = TRY(make_like(old, dir, name)).ino;
    if (old.links > 1) copies_[old.ino] = copy;
    if (S_ISREG(old.mode)) TRY(copy_contents(old, copy));
    return copy_attributes(old, copy);
  }

  // Whether the file is still there under another name, and differs in nothing but its names.
  Result<bool> is_as_it_was(const Attr& old) {
    Attr now = TRY(present_.get_attr(old.ino));
    if (now.links == 0) return false;
    now.links = old.links;
    now.ctime = old.ctime;
    if (now != old || TRY(xattrs_of(past_, old.ino)) != TRY(xattrs_of(present_, old.ino)))
      return false;
    // An mtime can be set back.
    return !S_ISREG(old.mode) || (TRY(has_data_of(present_, past_, old.ino)) &&
                                  TRY(has_data_of(past_, present_, old.ino)));
  }

  static Result<bool> has_data_of(LocalFilesystem& fs, LocalFilesystem& other, Ino file) {
    bool is_same = true;
    std::string own;
    TRY(for_each_run(other, file, [&](uint64_t offset, std::string_view bytes) -> Status {
      own.resize(bytes.size());
      TRY(fs.read(file, offset, own));
      is_same &= own == bytes;
      return {};
    }));
    return is_same;
  }

  Result<Attr> make_like(const Attr& old, Ino dir, std::string_view name) {
    const std::string target = S_ISLNK(old.mode) ? TRY(past_.read_link(old.ino)) : "";
    const NewInode what{.mode = old.mode,
                        .device = old.device,
                        .symlink_target = target,
                        .original = Original{old.uid, old.gid, old.atime, old.mtime}};
    const Attr made = TRY(present_.make(caller_, {dir, name}, what));
    if (made.is_directory() && first_new_directory_ == kNoIno) first_new_directory_ = made.ino;
    return made;
  }

  Status copy_contents(const Attr& old, Ino copy) {
    return for_each_run(past_, old.ino, [&](uint64_t offset, std::string_view bytes) -> Status {
      TRY(present_.write(caller_, copy, offset, bytes));
      return {};
    });
  }

  // Of the directories that were made anew. The others keep those that they have.
  Status restore_quotas() {
    if (first_new_directory_ == kNoIno) return {};
    const Result<std::vector<QuotaReport>> reports = past_.list_quotas(caller_, kRootIno);
    // Damage had cost that state its totals, or has cost it the list.
    if (reports.code() == ENODATA || reports.is(Error::kDamage)) return {};
    for (const QuotaReport& report : TRY(reports)) {
      const Result<Attr> dir = look_up(present_, split(report.path, '/'));
      if (dir.code() == ENOENT || dir.code() == ENOTDIR || dir.is(Error::kDamage)) continue;
      if (TRY(dir).ino >= first_new_directory_ && dir->is_directory())
        TRY(present_.set_quota(caller_, dir->ino, {report.quota.bytes, report.quota.inodes}));
    }
    return {};
  }

  Result<std::map<std::string, std::string>> xattrs_of(LocalFilesystem& fs, Ino ino) const {
    std::map<std::string, std::string> all;
    for (Xattr& xattr : TRY(fs.get_xattrs(caller_, ino))) all[xattr.name] = std::move(xattr.value);
    return all;
  }

  Status copy_attributes(const Attr& old, Ino now) {
    const auto wanted = TRY(xattrs_of(past_, old.ino));
    if (const auto found = TRY(xattrs_of(present_, now)); found != wanted) {
      for (const auto& [name, value] : found) TRY(present_.remove_xattr(caller_, now, name));
      for (const auto& [name, value] : wanted)
        TRY(present_.set_xattr(caller_, now, name, value, XattrMode::kSet));
    }
    AttrChange change{.uid = old.uid, .gid = old.gid, .atime = old.atime, .mtime = old.mtime};
    if (!S_ISLNK(old.mode)) change.mode = old.mode;
    if (S_ISREG(old.mode)) change.size = old.size;
    TRY(present_.set_attr(caller_, now, change));
    return {};
  }

  LocalFilesystem& past_;
  LocalFilesystem& present_;
  const PathSet* const changed_;
  const Caller caller_ = Caller::checked().counting_lookups(false);
  std::deque<Level> levels_;
  absl::flat_hash_map<Ino, Ino> copies_;  // Of files with several names.
  Ino first_new_directory_ = kNoIno;
};

// The paths at and below `top` that have changed, and their ancestors. Nothing if there are too
// many.
Result<std::optional<PathSet>> changed_paths(Backend& backend, const std::string& snapshot,
                                             const std::string& top, const VolumeOptions& options,
                                             Environment& environment) {
  PathSet paths;
  const Status found = diff_volume(
      backend, snapshot, "", options, environment, [&](const PathChange& change) -> Status {
        for (std::string_view path : {change.path, change.new_path}) {
          if (!path.starts_with(top)) continue;
          while (path.size() > top.size() && paths.emplace(path).second)
            path = path.substr(0, path.rfind('/'));
        }
        return paths.size() > kMaxGuidingPaths ? Error(E2BIG) : Status();
      });
  // Damage elsewhere must not keep this part from being restored.
  if (found.code() == E2BIG || found.is(Error::kDamage)) return std::nullopt;
  TRY(found);
  return paths;
}

}  // namespace

Status roll_back_path(std::unique_ptr<Backend> backend, const VolumeOptions& options,
                      const std::string& snapshot, std::string_view path,
                      Environment& environment) {
  std::vector<std::string_view> names;
  std::string top;
  for (const auto part : absl::StrSplit(std::string(path), '/', absl::SkipEmpty())) {
    if (part == "..") return Error(EINVAL, "the path cannot have '..'");
    if (part != ".") top.append("/").append(part.data(), part.size());
  }
  for (std::string_view rest = top; !rest.empty(); rest.remove_prefix(names.back().size())) {
    rest.remove_prefix(1);
    names.push_back(rest.substr(0, rest.find('/')));
  }
  if (names.empty()) return roll_back_volume(std::move(backend), options, snapshot, environment);

  VolumeOptions past_options = options;
  past_options.snapshot = snapshot;
  const auto open_past = [&](Backend& stored) -> Result<std::unique_ptr<LocalFilesystem>> {
    return open_posix(TRY(open_volume(borrow(stored), past_options, environment)), {}, environment);
  };
  // A mistyped name must leave the volume as it is.
  if (const Result<Attr> old = look_up(*TRY(open_past(*backend)), names); !old.ok()) {
    if (old.code() != ENOENT && old.code() != ENOTDIR) return old.error().within(top);
    return Error(ENOENT, fmt::format("snapshot '{}' has no {}", snapshot, top));
  }

  // The changes are ordinary ones. They count all at once, since no superblock tells of them until
  // the last is made, and the state before them is held.
  StagingBackend staging(*backend);
  std::unique_ptr<Volume> volume = TRY(open_volume(borrow(staging), options, environment));
  Maintenance& maintenance = volume->maintenance();
  // On the way it may have both the old files and the new.
  const auto present = TRY(open_posix(std::move(volume), {.enforces_quotas = false}, environment));
  const auto restore = [&]() -> Status {
    const std::optional<PathSet> changed =
        TRY(changed_paths(staging, snapshot, top, options, environment));
    const auto past = TRY(open_past(staging));
    const Status restored = Restore(*past, *present, changed ? &*changed : nullptr).run(names);
    return restored.ok() ? present->sync(kRootIno) : restored.error().within(top);
  };
  TRY(maintenance.hold([&](std::string_view held) -> Status {
    Superblock before = TRY(decode_superblock(held));
    before.closed_cleanly = false;
    TRY(staging.begin(encode_superblock(before)));
    Status restored = restore();
    if (restored.ok()) restored = staging.commit();
    if (!restored.ok()) staging.abandon();
    return restored;
  }));
  return present->close();
}

}  // namespace bigdir
