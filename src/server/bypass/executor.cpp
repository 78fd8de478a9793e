#include "server/bypass/executor.h"

#include <algorithm>
#include <cstring>

#include "fs/stat.h"

namespace bigdir::bypass {
namespace {

bool has_flag(const MountEntry& mount, std::string_view flag) {
  const std::vector<std::string> flags = split_mount_options(mount.flags);
  return std::ranges::find(flags, flag) != flags.end();
}

// An answer that the kernel would give as well, or one that took long to get.
bool is_final(const Error& error) {
  const int code = error.code();
  return error.gave_up() || error.is(Error::kOutage) ||
         (error.is(Error::kPosix) && (code == ENOENT || code == EEXIST || code == ENODATA));
}

bool only_looks(Op op) {
  return op == Op::kRecheck || op == Op::kStat || op == Op::kAccess || op == Op::kReadLink ||
         op == Op::kGetXattr || op == Op::kListXattrs || op == Op::kRead || op == Op::kList;
}

}  // namespace

Executor::Executor(Mount& mount, const Caller& caller, Surroundings& surroundings, Channel& channel)
    : mount_(mount),
      fs_(mount.fs),
      surroundings_(surroundings),
      channel_(channel),
      caller_(caller) {
  // In a user namespace, capabilities count only for some files and calls. The kernel knows which.
  if (!mount.users.is_complete()) caller_.capabilities = 0;
  caller_.counts_lookups = false;
  caller_.client = Client::kBypass;
  caller_.negative_entries = &mount.negative_entries;
}

Executor::~Executor() {
  for (Handle& handle : handles_) close(handle);
}

void Executor::serve() {
  catch_up();
  const WriteBehind::Visit visit(mount_.write_behind, &channel_);
  std::memcpy(&request_, &channel_.request, sizeof request_);
  std::atomic_signal_fence(std::memory_order_seq_cst);  // Nothing may be read from there again.
  reply_ = {.is_cacheable = mount_.traits.cache_policy == CachePolicy::kUntilInvalidated ||
                            mount_.is_delegating()};
  if (request_.recheck != 0) recheck_mounts();
  if (!only_looks(request_.op)) mount_.write_behind.end(channel_);

  const Count count = dispatch();
  if (may_change_paths()) directories_.clear();
  if (count.ok()) {
    reply_.result = static_cast<int64_t>(*count);
    if (const Handle* file = changed_file()) offer_lease(*file);
  } else if (!reply_.is_declined && is_final(count.error())) {
    reply_.result = -count.code();
  } else if (!reply_.is_declined) {
    decline(count.is(Error::kKernelOnly) ? Fallback::kCached : Fallback::kError);
  }
  if (reply_.is_declined) {
    ++mount_.fallbacks[raw(reply_.reason)];
  } else if (request_.op > Op::kRecheck && request_.op < Op::kPathOf) {
    mount_.calls.tally();
  }
  channel_.reply = reply_;
}

bool Executor::may_change_paths() const {
  const Op op = request_.op;
  if (op == Op::kRename || (op == Op::kUnlink && request_.flags != 0)) return true;
  const bool is_on_open_file =
      path_.empty() && request_.handle < handles_.size() && !handles_[request_.handle].is_directory;
  return !is_on_open_file &&
         (op == Op::kChmod || op == Op::kChown || op == Op::kSetXattr || op == Op::kRemoveXattr);
}

const Executor::Handle* Executor::changed_file() const {
  const Op op = request_.op;
  const bool is_on_open_file =
      path_.empty() && (op == Op::kWrite || op == Op::kTruncate || op == Op::kChmod ||
                        op == Op::kChown || op == Op::kSetTimes || op == Op::kSetXattr);
  if (op != Op::kOpen && op != Op::kCopy && !is_on_open_file) return nullptr;
  const Handle& file = handles_[is_on_open_file ? request_.handle : request_.other];
  return file.access == O_WRONLY || file.access == O_RDWR ? &file : nullptr;
}

void Executor::offer_lease(const Handle& file) {
  const auto decide = [&](const Attr& attr) {
    if (!caller_.can(CAP_CHOWN)) {
      return caller_.owns(attr) && mount_.has_ids_of(attr) ? Lease::kModeAndTimes : Lease::kWrites;
    }
    return caller_.can(CAP_FOWNER) && mount_.groups.is_complete() ? Lease::kOwner : Lease::kWrites;
  };
  const auto terms = mount_.write_behind.grant(channel_, caller_, file.ino, decide);
  if (!terms) return;
  // They must ask again, which ends the lease, before they can know anything of the file.
  mount_.expire_other_caches(channel_);
  reply_.lease = terms->lease;
  reply_.leased = leased_ = &file - handles_.data();
  reply_.leased_size = terms->size;
}

Error Executor::decline(Fallback reason) {
  reply_.is_declined = true;
  reply_.reason = reason;
  return Error(Error::kKernelOnly);
}

Executor::Count Executor::dispatch() {
  if (request_.path_bytes >= PATH_MAX || request_.second_path_bytes >= PATH_MAX)
    return Error(EINVAL);
  paths_.assign(channel_.data.data(), request_.path_bytes + request_.second_path_bytes);
  if (paths_.find('\0') != std::string::npos) return Error(EINVAL);
  path_ = std::string_view(paths_).substr(0, request_.path_bytes);
  second_path_ = std::string_view(paths_).substr(request_.path_bytes);
  caller_.umask = request_.umask;

  if (request_.op == Op::kAnchor) return add_anchor();
  if (request_.op == Op::kRecheck) return 0;
  // It may move the others.
  if (request_.op == Op::kOpen) TRY(unused_handle(request_.other));
  Handle& from = *TRY(handle(request_.handle));
  switch (request_.op) {
      // clang-format off
    case Op::kOpen:          return open(from);
    case Op::kStat:          return stat(from);
    case Op::kAccess:        return access(from);
    case Op::kMakeDirectory: return make(from, {.mode = S_IFDIR | (request_.mode & (ACCESSPERMS | S_ISVTX))});
    case Op::kSymlink:       return make(from, {.mode = S_IFLNK, .symlink_target = second_path_});
    case Op::kLink:
    case Op::kRename:        return link_or_rename(from);
    case Op::kUnlink:        return unlink(from);
    case Op::kChmod:
    case Op::kChown:
    case Op::kSetTimes:      return change_attributes(from);
    case Op::kGetXattr:
    case Op::kListXattrs:
    case Op::kSetXattr:
    case Op::kRemoveXattr:   return serve_xattr(from);
    case Op::kRead:          return read(from);
    case Op::kWrite:         return write(from);
    case Op::kTruncate:      return truncate(from);
    case Op::kCopy:          return copy(from);
    case Op::kList:          return list(from);
    case Op::kHandOver:      return hand_over(from);
    case Op::kPathOf:        return reply_with(TRY(current_path(from)));
      // clang-format on
    case Op::kReadLink: {
      const Attr link = TRY(find(from, /*follows=*/false));
      // realpath asks this of every name.
      if (!S_ISLNK(link.mode)) return static_cast<uint64_t>(-EINVAL);
      return reply_with(TRY(fs_.read_link(link.ino)).substr(0, request_.length));
    }
    case Op::kSync:
      if (from.access == O_PATH) return Error(EBADF);
      // The kernel must write its dirty pages first.
      if (mount_.in_kernel(from.ino) == InKernel::kPages) return decline(Fallback::kCached);
      TRY(fs_.sync(from.ino));
      // The kernel would not give it again.
      if (const Status posts = mount_.write_behind.take_failure(from.ino); !posts.ok()) {
        return static_cast<uint64_t>(-posts.code());
      }
      return 0;
    default:
      return Error(EINVAL);
  }
}

void Executor::recheck_mounts() {
  const std::optional<std::vector<MountEntry>> table = surroundings_.new_mount_table();
  if (!table) return;
  mount_.write_behind.end(channel_);
  ++channel_.epoch;
  batch_.is_unsent = false;
  rules_.clear();
  has_covered_mounts_ = false;
  for (const MountEntry& mount : *table) {
    if (mount.device != mount_.device) continue;
    const bool is_plain = !has_flag(mount, "nosymfollow") && !has_flag(mount, "idmapped");
    const bool covers = std::ranges::count(*table, mount.id, &MountEntry::parent) > 0;
    has_covered_mounts_ |= covers;
    rules_[mount.id] = {.resolves_paths = is_plain && !covers,
                        .is_writable = !has_flag(mount, "ro") && !mount.option("ro") &&
                                       !mount.option("sync") && !mount.option("dirsync"),
                        .may_execute = !has_flag(mount, "noexec")};
  }
}

Executor::MountRules Executor::rules_for(const Handle& handle) const {
  const auto found = rules_.find(handle.mount);
  return found == rules_.end() ? MountRules() : found->second;
}

Status Executor::check_writable(const Handle& handle) {
  if (rules_for(handle).is_writable && !mount_.is_synchronous()) return {};
  return decline(Fallback::kMounts);
}

Result<Executor::Handle*> Executor::handle(HandleId id) {
  if (id >= handles_.size() || handles_[id].ino == kNoIno) return Error(EBADF);
  return &handles_[id];
}

Result<Executor::Handle*> Executor::unused_handle(HandleId id) {
  if (id >= kMaxHandles) return Error(EBADF);
  if (id >= handles_.size()) handles_.resize(id + 1);
  if (handles_[id].ino != kNoIno) return Error(EBADF);
  return &handles_[id];
}

void Executor::catch_up() {
  mount_.write_behind.catch_up(channel_);
  const uint32_t end = channel_.closed_count;
  for (uint32_t left = std::min(end - closed_count_, kMaxHandles); left > 0; --left) {
    const HandleId id = channel_.closed[(end - left) % kMaxHandles].load(std::memory_order_relaxed);
    if (id < handles_.size()) close(handles_[id]);
  }
  closed_count_ = end;
}

void Executor::close(Handle& handle) {
  const Ino ino = std::exchange(handle.ino, kNoIno);
  if (ino == kNoIno) return;
  if (&handle - handles_.data() == leased_) mount_.write_behind.end(channel_);
  if (std::exchange(handle.listing, nullptr) != nullptr) batch_.is_unsent = false;
  if (!handle.handover.empty()) mount_.handovers.remove(std::exchange(handle.handover, {}));
  if (std::exchange(handle.is_anchor, false)) return;
  --open_files_;
  fs_.unpin(ino);
}

Executor::Count Executor::add_anchor() {
  Handle& anchor = *TRY(unused_handle(request_.other));
  const Peer::Directory found = TRY(surroundings_.directory_at(request_.flags));
  recheck_mounts();
  reply_.stat = stat_for(TRY(fs_.get_attr(found.ino)));
  anchor = {.ino = found.ino,
            .anchor = found.ino,
            .mount = found.mount,
            .access = O_PATH,
            .is_anchor = true,
            .is_directory = true};
  return 0;
}

Stat Executor::stat_for(const Attr& attr) const {
  return {.ino = raw(attr.ino),
          .size = attr.size,
          .blocks = attr.blocks,
          .device = attr.device,
          .mode = attr.mode,
          .links = attr.links,
          .uid = mount_.users.shown(attr.uid),
          .gid = mount_.groups.shown(attr.gid),
          .block_size = static_cast<uint32_t>(mounted_block_size(attr)),
          .nanoseconds = {attr.atime.nanoseconds, attr.mtime.nanoseconds, attr.ctime.nanoseconds},
          .seconds = {attr.atime.seconds, attr.mtime.seconds, attr.ctime.seconds}};
}

Executor::Count Executor::reply_with(std::string_view bytes) {
  if (bytes.size() > kMaxDataBytes) return Error(E2BIG);
  std::memcpy(channel_.data.data(), bytes.data(), bytes.size());
  return bytes.size();
}

}  // namespace bigdir::bypass
