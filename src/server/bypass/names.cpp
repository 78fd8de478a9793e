// The requests that take a path.

#include <sys/xattr.h>

#include <cstdio>

#include "server/bypass/attr_change.h"
#include "server/bypass/executor.h"

namespace bigdir::bypass {
namespace {

// All of a session's together are then no larger than its channel.
constexpr size_t kMaxRememberedPathBytes = kMaxDataBytes / kMaxHandles;

}  // namespace

Executor::Count Executor::open(const Handle& from) {
  const int flags = request_.flags;
  const int access = flags & (O_ACCMODE | O_PATH);
  const bool changes = (flags & (O_ACCMODE | O_TRUNC | O_CREAT)) != 0;
  if (access == O_ACCMODE || ((flags & O_PATH) != 0 && changes)) return Error(EINVAL);
  if ((flags & (O_ACCMODE | O_TRUNC)) != 0) TRY(check_writable(from));
  uint64_t epoch = channel_.epoch;

  Result<Attr> opened = Error(EEXIST);
  if ((flags & O_CREAT) != 0) {
    const Leaf leaf = TRY(parent_of(from, path_));
    opened = fs_.make(caller_.counting_lookups(true), {leaf.dir, leaf.name},
                      {.mode = S_IFREG | (request_.mode & ALLPERMS)});
    ++epoch;  // If nothing else has changed, the reply is of this one.
  }
  const bool is_new = opened.ok();
  if (opened.code() == EEXIST && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL)) {
    epoch = channel_.epoch;
    opened = open_existing(from);
    // A link to nowhere, or a file that has just been removed.
    if (opened.code() == ENOENT && (flags & O_CREAT) != 0) return decline(Fallback::kPath);
  }
  const Attr attr = TRY(std::move(opened));

  Handle& handle = handles_[request_.other];
  handle.ino = attr.ino;
  handle.anchor = from.anchor;
  handle.mount = from.mount;
  handle.access = access;
  handle.is_directory = attr.is_directory();
  // A directory can be found without, and a file handed over.
  if (from.path.size() + path_.size() < kMaxRememberedPathBytes) {
    handle.path.assign(from.path).append(from.path.empty() ? "" : "/").append(path_);
  } else {
    handle.path = "..";
  }
  // Its rights are those of the open.
  if (handle.is_directory && access != O_PATH) {
    Result<std::unique_ptr<Listing>> listing = fs_.open_dir(caller_, attr.ino);
    if (listing.ok()) handle.listing = listing.take();
  }
  ++open_files_;
  reply_.stat = stat_for(attr);
  reply_.offset = epoch;
  if (is_new || attr.is_directory() || access == O_WRONLY || access == O_PATH ||
      !reply_.is_cacheable || attr.size == 0 || attr.size > kMaxContentsBytes) {
    return 0;
  }
  // It is the read that reports an error.
  const Result<size_t> count = fs_.read(attr.ino, 0, {channel_.data.data(), attr.size});
  return count.ok() ? *count : 0;
}

Result<Attr> Executor::open_existing(const Handle& from) {
  const int flags = request_.flags;
  const Attr attr = TRY(find(from, (flags & O_NOFOLLOW) == 0, /*pins=*/true));
  const auto check = [&]() -> Result<Attr> {
    if (!attr.is_directory()) {
      if (!S_ISREG(attr.mode)) return decline(Fallback::kSpecialFile);
      // It may have locks, leases, mappings or watchers.
      reply_.is_in_kernel = mount_.in_kernel(attr.ino) != InKernel::kNothing;
      if (reply_.is_in_kernel) return decline(Fallback::kCached);
      const bool only_reads = (flags & (O_ACCMODE | O_TRUNC)) == O_RDONLY;
      if (only_reads && (flags & O_PATH) == 0 && attr.size > kMaxContentsBytes)
        return decline(Fallback::kLargeFile);
      if (!only_reads && !mount_.has_ids_of(attr)) return Error(EACCES);
    }
    // fs.protected_regular may forbid it.
    if ((flags & O_CREAT) != 0 && (attr.is_directory() || attr.uid != caller_.uid)) {
      return decline(Fallback::kSpecialFile);
    }
    if ((flags & O_PATH) != 0) {
      if ((flags & O_DIRECTORY) != 0 && !attr.is_directory()) return Error(ENOTDIR);
      return attr;
    }
    TRY(fs_.open(caller_, attr.ino, flags & (O_ACCMODE | O_TRUNC | O_DIRECTORY)));
    return (flags & O_TRUNC) != 0 ? fs_.get_attr(attr.ino) : attr;
  };
  Result<Attr> opened = check();
  if (!opened.ok()) fs_.unpin(attr.ino);
  return opened;
}

Executor::Count Executor::stat(const Handle& from) {
  const Attr attr = TRY(find(from, (request_.flags & AT_SYMLINK_NOFOLLOW) == 0));
  const InKernel cached = S_ISREG(attr.mode) ? mount_.in_kernel(attr.ino) : InKernel::kNothing;
  reply_.is_in_kernel = cached != InKernel::kNothing;
  // The kernel's dirty pages may be its first blocks.
  if (cached == InKernel::kPages && attr.blocks == 0) return decline(Fallback::kCached);
  if (cached == InKernel::kPages) reply_.is_cacheable = false;
  reply_.stat = stat_for(attr);
  return 0;
}

Executor::Count Executor::access(const Handle& from) {
  const int mask = static_cast<int>(request_.mode);
  if ((mask & ~(R_OK | W_OK | X_OK)) != 0 ||
      (request_.flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW)) != 0) {
    return Error(EINVAL);
  }
  const Attr attr =
      TRY((mask & W_OK) != 0 ? find_to_change(from)
                             : find(from, (request_.flags & AT_SYMLINK_NOFOLLOW) == 0));
  if ((mask & X_OK) != 0 && !rules_for(from).may_execute) return decline(Fallback::kMounts);
  if (mask != F_OK) TRY(fs_.access(caller_, attr.ino, mask));
  return 0;
}

Executor::Count Executor::make(const Handle& from, const NewInode& what) {
  // tar and cp end the name of a new directory with a slash.
  const std::string_view path =
      S_ISDIR(what.mode) ? path_.substr(0, path_.find_last_not_of('/') + 1) : path_;
  const Leaf leaf = TRY(parent_of(from, path));
  TRY(fs_.make(caller_, {leaf.dir, leaf.name}, what));
  return 0;
}

Executor::Count Executor::link_or_rename(const Handle& from) {
  const Handle& other = *TRY(handle(request_.other));
  if (other.mount != from.mount) return Error(EXDEV);
  const int flags = request_.flags;
  if (request_.op == Op::kLink) {
    if ((flags & ~AT_SYMLINK_FOLLOW) != 0 || path_.empty()) return Error(EINVAL);
    request_.flags = flags == 0 ? AT_SYMLINK_NOFOLLOW : 0;
    const Attr file = TRY(find_to_change(from));
    const Leaf to = TRY(parent_of(other, second_path_));
    TRY(fs_.link(caller_, file.ino, {to.dir, to.name}));
    return 0;
  }
  if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE) return Error(EINVAL);
  const Leaf old_name = TRY(parent_of(from, path_));
  const Leaf to = TRY(parent_of(other, second_path_));
  const RenameMode mode = flags == 0                  ? RenameMode::kReplace
                          : flags == RENAME_NOREPLACE ? RenameMode::kNoReplace
                                                      : RenameMode::kExchange;
  TRY(fs_.rename(caller_, {old_name.dir, old_name.name, to.dir, to.name, mode}));
  return 0;
}

Executor::Count Executor::unlink(const Handle& from) {
  if ((request_.flags & ~AT_REMOVEDIR) != 0) return Error(EINVAL);
  const Leaf leaf = TRY(parent_of(from, path_));
  TRY(request_.flags == 0 ? fs_.unlink(caller_, leaf.dir, leaf.name)
                          : fs_.rmdir(caller_, leaf.dir, leaf.name));
  return 0;
}

Executor::Count Executor::change_attributes(const Handle& from) {
  if (!std::ranges::all_of(request_.times, &Timestamp::is_ordinary)) return Error(EINVAL);
  const AttrChange change = attr_change_of(request_);
  if ((change.uid && !mount_.users.contains(*change.uid)) ||
      (change.gid && !mount_.groups.contains(*change.gid))) {
    return Error(EINVAL);
  }
  if (request_.op == Op::kSetTimes && !change.atime && !change.mtime)
    return decline(Fallback::kCall);
  TRY(fs_.set_attr(caller_, TRY(find_to_change(from)).ino, change));
  return 0;
}

Executor::Count Executor::serve_xattr(const Handle& from) {
  const std::string_view name = second_path_;
  // The kernel, or a security module, has its own say on these.
  const bool is_special =
      name.starts_with("security.") || (name.starts_with("system.") && !mount_.users.is_complete());
  if (name.starts_with("security.") && mount_.has_labels) return decline(Fallback::kCall);
  const bool reads = request_.op == Op::kGetXattr || request_.op == Op::kListXattrs;
  const Ino ino =
      TRY(reads ? find(from, (request_.flags & AT_SYMLINK_NOFOLLOW) == 0) : find_to_change(from))
          .ino;
  if (!reads && is_special) return decline(Fallback::kCall);

  if (request_.op == Op::kRemoveXattr) {
    TRY(fs_.remove_xattr(caller_, ino, name));
    return 0;
  }
  if (request_.op == Op::kSetXattr) {
    if (request_.length > kMaxDataBytes || request_.mode > XATTR_REPLACE) return Error(EINVAL);
    bytes_.assign(&channel_.data[paths_.size()], request_.length);
    constexpr std::array kModes{XattrMode::kSet, XattrMode::kCreate, XattrMode::kReplace};
    TRY(fs_.set_xattr(caller_, ino, name, bytes_, kModes[request_.mode]));
    return 0;
  }

  bytes_.clear();
  if (request_.op == Op::kGetXattr) {
    Result<std::string> value = fs_.get_xattr(caller_, ino, name);
    if (value.code() == EOPNOTSUPP && name == "security.selinux")
      return static_cast<uint64_t>(-EOPNOTSUPP);
    bytes_ = TRY(std::move(value));
    if (is_special) return decline(Fallback::kCall);
  } else {
    if (mount_.has_labels) return decline(Fallback::kCall);
    for (const std::string& one : TRY(fs_.list_xattrs(caller_, ino)))
      bytes_.append(one).push_back('\0');
  }
  if (request_.length == 0) return bytes_.size();
  return bytes_.size() <= request_.length ? reply_with(bytes_) : Error(ERANGE);
}

}  // namespace bigdir::bypass
