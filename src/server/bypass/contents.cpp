// The requests on what an open file or directory holds.

#include <cstring>

#include "server/bypass/executor.h"

namespace bigdir::bypass {
namespace {

// The client's cache of attributes is several times as large.
constexpr size_t kMaxEntriesWithStats = 1024;

}  // namespace

Status Executor::check_file(const Handle& file, int access) {
  if (file.is_directory || (file.access != access && file.access != O_RDWR)) return Error(EBADF);
  if (request_.offset > kMaxFileBytes || request_.length > kMaxFileBytes) return Error(EINVAL);
  if (access == O_WRONLY) return check_writable(file);
  // They may be dirty.
  return mount_.in_kernel(file.ino) == InKernel::kPages ? decline(Fallback::kCached) : Status();
}

Executor::Count Executor::read(const Handle& file) {
  TRY(check_file(file, O_RDONLY));
  const size_t length = std::min<uint64_t>(request_.length, kMaxDataBytes);
  return TRY(fs_.read(file.ino, request_.offset, {channel_.data.data(), length}));
}

Executor::Count Executor::write(const Handle& file) {
  TRY(check_file(file, O_WRONLY));
  if (request_.length == 0 || request_.length > kMaxDataBytes) return Error(EINVAL);
  // The store copies each byte once, so a client that changes them meanwhile harms only its file.
  const std::string_view bytes(channel_.data.data(), request_.length);
  if ((request_.flags & O_APPEND) != 0) {
    reply_.offset = TRY(fs_.append(caller_, file.ino, bytes));
    return bytes.size();
  }
  const size_t count = TRY(fs_.write(caller_, file.ino, request_.offset, bytes));
  reply_.offset = request_.offset + count;
  return count;
}

Executor::Count Executor::truncate(const Handle& file) {
  TRY(check_file(file, O_WRONLY));
  TRY(fs_.set_attr(caller_, file.ino, {.size = request_.length, .is_ftruncate = true}));
  return 0;
}

Executor::Count Executor::copy(const Handle& file) {
  const Handle& to = *TRY(handle(request_.other));
  TRY(check_file(file, O_RDONLY));
  TRY(check_file(to, O_WRONLY));
  return fs_.copy_range(caller_, file.ino, to.ino,
                        {request_.offset, request_.other_offset, request_.length});
}

Executor::Count Executor::list(Handle& dir) {
  if (dir.listing == nullptr || (dir.is_anchor && dir.listed_to != request_.offset)) {
    dir.listing = TRY(fs_.open_dir(caller_, dir.ino));
  }
  const bool with_stats = request_.flags != 0 && reply_.is_cacheable;
  // The entries of a mount inside this one would have the attributes of what it covers.
  const bool may_stat =
      with_stats && rules_for(dir).resolves_paths && fs_.access(caller_, dir.ino, X_OK).ok();
  const size_t room = std::min<uint64_t>(
      request_.length, kMaxDataBytes - (with_stats ? kMaxEntriesWithStats * sizeof(Stat) : 0));
  std::vector<Stat> stats;
  size_t used = 0;
  bool is_full = false;
  reply_.offset = request_.offset;
  const auto add = [&](const ListedEntry& entry) {
    const Dirent head{raw(entry.ino), raw(entry.position),
                      static_cast<uint16_t>(round_up(sizeof head + entry.name.size() + 1, 8)),
                      raw(entry.type)};
    is_full = head.bytes > room - used || stats.size() == kMaxEntriesWithStats;
    if (is_full) return false;
    char* record = &channel_.data[used];
    std::memset(record + head.bytes - 8, 0, 8);
    std::memcpy(record, &head, sizeof head);
    std::memcpy(record + sizeof head, entry.name.data(), entry.name.size());
    used += head.bytes;
    reply_.offset = head.position;
    // A file without blocks may have dirty pages in the kernel. See `stat`.
    const bool is_sure =
        entry.attr != nullptr &&
        (entry.attr->blocks > 0 || entry.attr->size == 0 || !S_ISREG(entry.attr->mode));
    if (with_stats) stats.push_back(is_sure ? stat_for(*entry.attr) : Stat{});
    return true;
  };
  const Status listed = dir.listing->read(Position{request_.offset},
                                          may_stat ? Detail::kAttributes : Detail::kNames, add);
  if (used == 0) TRY(is_full ? Error(EINVAL) : listed);
  // The kernel gives ENOENT for a directory that has been removed.
  if (used == 0 && TRY(fs_.get_attr(dir.ino)).links == 0) return Error(ENOENT);
  dir.listed_to = reply_.offset;
  std::ranges::copy(std::as_bytes(std::span(stats)),
                    reinterpret_cast<std::byte*>(&channel_.data[used]));
  return used;
}

Executor::Count Executor::hand_over(Handle& file) {
  if (file.is_anchor) return Error(EBADF);
  const Attr attr = TRY(fs_.get_attr(file.ino));
  // A directory has one place in the kernel's tree, and would move to the made-up one for
  // everybody.
  if (file.is_directory && attr.links > 0) return Error(EISDIR);
  // The anchor may also be in a mount that is covered just where the file is.
  if (has_covered_mounts_ && rules_for(file).resolves_paths) return Error(EXDEV);
  if (file.handover.empty()) {
    const bool may_create = !file.is_directory && file.access != O_PATH &&
                            (attr.uid == caller_.uid || file.access == O_RDWR);
    file.handover = mount_.handovers.add({file.anchor, file.ino, may_create, caller_.uid});
  }
  return reply_with(file.handover);
}

}  // namespace bigdir::bypass
