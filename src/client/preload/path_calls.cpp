// Calls that name a file, by a path or by a descriptor in place of one.

#include <sys/xattr.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "client/preload/calls.h"
#include "client/preload/listings.h"
#include "client/preload/plan/syscall_table.h"
#include "client/preload/routes.h"
#include "client/preload/spares.h"
#include "client/preload/state_lock.h"

namespace bigdir::preload {
namespace {

constexpr int kLargeFile = 0100000;  // The kernel's O_LARGEFILE, which it always sets.
constexpr int kFlagsOfOpenAlone = O_CREAT | O_EXCL | O_TRUNC | O_NOCTTY | O_CLOEXEC;
constexpr int kOpenFlags =
    kFlagsOfOpenAlone | O_ACCMODE | O_APPEND | O_NONBLOCK | O_NOFOLLOW | O_DIRECTORY | kLargeFile;
// With O_PATH, the kernel ignores the others.
constexpr int kPlaceFlags = O_PATH | O_NOFOLLOW | O_DIRECTORY | O_CLOEXEC;
constexpr unsigned kStatxFields = STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID;

// When file after file turns out to be in the kernel's cache, asking the server first only costs
// time. Ever more calls then go straight to the kernel, until a sample finds a file that is not.
class Backoff {
 public:
  bool skips() { return to_skip_ > 0 && (--to_skip_, true); }
  void note(bool was_cached) {
    constexpr int kTolerated = 4;
    constexpr int kMostDoublings = 7;
    in_a_row_ = was_cached ? std::min(in_a_row_ + 1, kTolerated + kMostDoublings) : 0;
    if (in_a_row_ > kTolerated) to_skip_ = 1 << (in_a_row_ - kTolerated);
  }

 private:
  int in_a_row_ = 0;
  int to_skip_ = 0;
};
constinit thread_local Backoff backoff;

// A file as a call names it. Without a path, it is the one that `dir` has open.
struct Name {
  int dir;
  const char* path;
  bool may_be_a_place = false;  // Most calls refuse a descriptor that was opened with O_PATH.

  static Name from_cwd(const Call& call, size_t index) { return {AT_FDCWD, call.pointer(index)}; }
  static Name at(const Call& call, size_t index) {
    return {call.fd(index), call.pointer(index + 1)};
  }
  static Name opened(const Call& call) { return {call.fd(0), nullptr}; }
};

// One request about a Target, from its paths to its reply.
class Exchange {
 public:
  explicit Exchange(const Target& found) : target(found), connection(found.connection()) {}

  // These three fill the channel, in this order. False for a bad pointer, or if it is too long.
  void add_path() {
    std::memcpy(connection.data(), target.path.data(), used_ = target.path.size());
  }
  bool add_second_path(const char* text) {
    add_path();
    const long length = bigdir_copy_string(connection.data() + used_, text, PATH_MAX);
    second_bytes_ = length;
    return length > 0 && length < PATH_MAX;
  }
  bool add_bytes(const void* bytes, size_t count) {
    return count <= bypass::kMaxDataBytes &&
           bigdir_copy(connection.data() + used_ + second_bytes_, bytes, count);
  }

  Outcome ask(Request request, void (*meanwhile)() = nullptr) {
    if (second_bytes_ == 0) add_path();
    request.handle = target.from->handle();
    request.path_bytes = used_;
    request.second_path_bytes = second_bytes_;
    request.umask = process_umask;
    reply = &connection.call(request, meanwhile);
    if (!target.path.empty()) backoff.note(reply->is_in_kernel);
    return reply->is_declined ? Outcome() : reply->result;
  }
  // The same, for a reply whose bytes go to the program.
  Outcome ask_for_bytes(const Request& request, char* buffer) {
    const Outcome count = ask(request);
    if (count <= 0 || request.length == 0) return count;
    return bigdir_copy(buffer, connection.data(), *count) ? count : give_up(Fallback::kBadPointer);
  }
  Outcome give_up(Fallback reason) {
    connection.count_fallback(reason);
    return std::nullopt;
  }

  const Target& target;
  Connection& connection;
  const Reply* reply = nullptr;

 private:
  size_t used_ = 0;
  size_t second_bytes_ = 0;
};

template <class Work>
Outcome with_target(Name name, Work work, bool is_urgent = false) {
  const bool is_open_file = name.path == nullptr;
  if (is_open_file ? !is_placeholder(name.dir)
                   : !may_have_route(name.dir, name.path, is_urgent) ||
                         (!is_placeholder(name.dir) && backoff.skips())) {
    return std::nullopt;
  }
  const StateLock lock(is_placeholder(name.dir) ? StateLock::Wait::kUntilFree
                                                : StateLock::Wait::kBriefly);
  if (!lock.is_held()) return std::nullopt;
  std::optional<Target> target;
  if (!is_open_file) {
    target = find_target(name.dir, name.path);
  } else if (File* file = file_at(name.dir); file != nullptr && file->is_connected() &&
                                             (name.may_be_a_place || !file->is_only_a_place())) {
    target = {file, {name.dir, ""}, ""};
  }
  if (!target) return std::nullopt;
  Exchange exchange(*target);
  return work(exchange);
}

Outcome ask(Name name, const Request& request) {
  return with_target(name, [&](Exchange& exchange) { return exchange.ask(request); });
}

Outcome change_attributes(Name name, Request request) {
  return with_target(name, [&](Exchange& exchange) -> Outcome {
    request.handle = exchange.target.from->handle();
    const auto no_bytes = [](char* /*room*/) { return true; };
    if (exchange.target.path.empty() && exchange.connection.post(request, no_bytes)) return 0;
    return exchange.ask(request);
  });
}

Outcome change_mode(Name name, long mode) {
  return change_attributes(name, {.op = Op::kChmod, .mode = static_cast<uint32_t>(mode)});
}

// Unless the kernel has fchmodat2, this is how libc changes a mode without following a link.
Name descriptor_or_path(const char* path) {
  constexpr std::string_view kPrefix = "/proc/self/fd/";
  std::array<char, kPrefix.size() + 8> text;
  const long length = has_placeholders() && path != nullptr
                          ? bigdir_copy_string(text.data(), path, text.size())
                          : 0;
  const std::string_view whole(text.data(), std::max(length, 0L));
  if (whole.size() <= kPrefix.size() || whole.size() == text.size() ||
      !whole.starts_with(kPrefix) || whole[kPrefix.size()] == '0') {
    return {AT_FDCWD, path};
  }
  int fd = 0;
  for (const char digit : after(whole, kPrefix.size())) {
    if (digit < '0' || digit > '9') return {AT_FDCWD, path};
    fd = 10 * fd + digit - '0';
  }
  return {fd, nullptr, /*may_be_a_place=*/true};
}

// For the calls that take AT_EMPTY_PATH. A path that is null is the kernel's to judge.
Name named_at(const Call& call, long flags) {
  char first = '/';
  if (call.args[1] == 0) return {-1, nullptr};
  if ((flags & AT_EMPTY_PATH) != 0) load(first, call.pointer(1));
  return first == '\0' ? Name{call.fd(0), nullptr, /*may_be_a_place=*/true} : Name::at(call, 0);
}

// Made while the server works on the open.
Place placeholder_source;
long placeholder = 0;

void make_placeholder() {
  placeholder = sys(SYS_open_tree, placeholder_source.dir, placeholder_source.path,
                    AT_EMPTY_PATH | O_CLOEXEC);
  if (placeholder >= 0) note_allocated(static_cast<int>(placeholder));
}

Outcome open_target(Exchange& exchange, int flags, uint32_t mode) {
  if ((flags & O_PATH) != 0) flags &= kPlaceFlags;
  const bool is_plain = (flags & ~(kOpenFlags | O_PATH)) == 0 && (flags & O_ACCMODE) != O_ACCMODE &&
                        (flags & (O_CREAT | O_DIRECTORY)) != (O_CREAT | O_DIRECTORY);
  File* file = is_plain ? File::allocate(exchange.connection) : nullptr;
  if (file == nullptr) return exchange.give_up(Fallback::kCall);

  // As in the kernel, nothing may be made or truncated without a number for it.
  file->anchor = exchange.target.from->anchor;
  placeholder = take_spare(file->anchor);
  const bool overlaps = placeholder < 0 && !has_threads && std::exchange(has_free_number, false);
  placeholder_source = exchange.target.anchor;
  if (placeholder < 0 && !overlaps) make_placeholder();
  const auto has_number = [] { return placeholder >= 0 && placeholder < kMaxDescriptors; };
  const uint64_t epoch = exchange.connection.epoch();
  const Outcome bytes =
      overlaps || has_number()
          ? exchange.ask({.op = Op::kOpen, .other = file->handle(), .flags = flags, .mode = mode},
                         overlaps ? make_placeholder : nullptr)
          : std::nullopt;
  const bool was_opened = bytes >= 0;
  if (!was_opened || !has_number()) {
    if (placeholder >= 0) close_placeholder(static_cast<int>(placeholder));
    file->release(was_opened);
    return was_opened ? (placeholder < 0 ? placeholder : -EMFILE) : bytes;
  }

  const Reply& reply = *exchange.reply;
  file->flags = (flags & ~kFlagsOfOpenAlone) | ((flags & O_PATH) != 0 ? 0 : kLargeFile);
  file->stat = reply.stat;
  // The open's own change may have moved the epoch, so the server says which one the reply is of.
  file->stat_epoch = reply.is_cacheable ? exchange.connection.epoch_for(reply.offset) : 0;
  if (reply.is_cacheable && file->is_directory()) {
    file->path = exchange.target.from->key(epoch).with(exchange.target.path);
    file->path_epoch = epoch;
  }
  const bool has_contents = file->is_regular() && static_cast<uint64_t>(*bytes) == reply.stat.size;
  if (has_contents) exchange.connection.note_contents(file->handle());
  add_descriptor(static_cast<int>(placeholder), *file, (flags & O_CLOEXEC) != 0);
  return placeholder;
}

Outcome open_file(Name name, long flags, long mode) {
  if (name.path == nullptr) return std::nullopt;
  // A database opens its one file once, and the kernel must not see it first.
  const bool is_urgent = (flags & O_ACCMODE) == O_RDWR;
  return with_target(
      name, [&](Exchange& exchange) { return open_target(exchange, flags, mode); }, is_urgent);
}

// Null if it is not cached.
const bypass::Stat* cached_stat(const Target& target, uint64_t epoch, PathKey key, bool follows) {
  if (target.path.empty()) return target.from->stat_epoch == epoch ? &target.from->stat : nullptr;
  const bypass::Stat* found = find_stat(key, epoch);
  if (follows && (found == nullptr || S_ISLNK(found->mode))) {
    found = find_stat(key.followed(), epoch);
  }
  return found;
}

using StoreStat = long (*)(void*, const bypass::Stat&, const Identity&);

Outcome stat_target(Exchange& exchange, int flags, void* buffer, StoreStat store_as) {
  const Target& target = exchange.target;
  Connection& connection = exchange.connection;
  const bool follows = (flags & AT_SYMLINK_NOFOLLOW) == 0;
  uint64_t epoch = connection.epoch();
  const PathKey key = target.from->key(epoch).with(target.path);
  if (!target.path.empty()) note_stat_by_name();

  const bypass::Stat* stat = cached_stat(target, epoch, key, follows);
  if (stat != nullptr && connection.needs_recheck() && !target.path.empty()) {
    connection.call({.op = Op::kRecheck});
    if (connection.epoch() != epoch) return std::nullopt;
  }
  if (stat != nullptr) {
    connection.count_local_call();
    return stat->ino == 0 ? -ENOENT : store_as(buffer, *stat, connection.mount());
  }

  const Outcome result = exchange.ask({.op = Op::kStat, .flags = flags});
  if (result != 0 && result != -ENOENT) return result;
  const Reply& reply = *exchange.reply;
  if (reply.is_cacheable && target.path.empty()) {
    target.from->stat = reply.stat;
    target.from->stat_epoch = epoch;
    connection.data();  // The contents that came with the open are older.
  } else if (reply.is_cacheable && !reply.is_in_kernel) {
    note_stat_miss(epoch);
    remember_stat(follows ? key.followed() : key, epoch, result == 0 ? reply.stat : bypass::Stat{});
  }
  return result == 0 ? store_as(buffer, reply.stat, connection.mount()) : result;
}

Outcome stat_file(Name name, int flags, void* buffer, StoreStat store_as = store_stat) {
  if ((flags & ~(AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH | AT_STATX_DONT_SYNC)) !=
      0) {
    return std::nullopt;
  }
  return with_target(
      name, [&](Exchange& exchange) { return stat_target(exchange, flags, buffer, store_as); });
}

// Both must be in one mount.
Outcome move_or_link(Op op, Name from, Name to, int flags) {
  if (from.path == nullptr || to.path == nullptr) return std::nullopt;
  return with_target(from, [&](Exchange& exchange) -> Outcome {
    const uint32_t serial = exchange.connection.serial();
    const HandleId first = exchange.target.from->handle();
    const uint64_t anchor = exchange.target.from->stat.ino;
    const std::optional<Target> second = find_target(to.dir, to.path, /*is_second=*/true);
    // Finding the second route may have replaced the first.
    if (!second || &second->connection() != &exchange.connection ||
        exchange.connection.serial() != serial || exchange.target.from->stat.ino != anchor ||
        !exchange.add_second_path(second->path.data())) {
      return std::nullopt;
    }
    return exchange.ask(
        {.op = op, .handle = first, .other = second->from->handle(), .flags = flags});
  });
}

Outcome make_symlink(const char* text, Name name) {
  if (name.path == nullptr) return std::nullopt;
  return with_target(name, [&](Exchange& exchange) {
    return exchange.add_second_path(text) ? exchange.ask({.op = Op::kSymlink})
                                          : exchange.give_up(Fallback::kError);
  });
}

Outcome read_link(Name name, char* buffer, int room) {
  if (name.path == nullptr || room <= 0) return std::nullopt;
  return with_target(name, [&](Exchange& exchange) {
    return exchange.ask_for_bytes({.op = Op::kReadLink, .length = static_cast<uint64_t>(room)},
                                  buffer);
  });
}

Outcome set_times(const Call& call) {
  const int flags = call.fd(3);
  if ((flags & ~AT_SYMLINK_NOFOLLOW) != 0 || (call.args[1] == 0 && flags != 0)) return std::nullopt;
  Request request{.op = Op::kSetTimes, .flags = flags, .times = {{{0, UTIME_NOW}, {0, UTIME_NOW}}}};
  if (call.args[2] != 0 && !load(request.times, call.pointer(2))) return std::nullopt;
  return change_attributes(Name::at(call, 0), request);
}

Outcome change_owner(Name name, long uid, long gid, int flags) {
  if ((flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)) != 0) return std::nullopt;
  return change_attributes(name, {.op = Op::kChown,
                                  .flags = flags,
                                  .uid = static_cast<uint32_t>(uid),
                                  .gid = static_cast<uint32_t>(gid)});
}

// The twelve calls come in threes: by path, by path without following a link, and by descriptor.
Outcome call_xattr(const Call& call) {
  constexpr std::array kOps{Op::kSetXattr, Op::kGetXattr, Op::kListXattrs, Op::kRemoveXattr};
  const long index = call.number - SYS_setxattr;
  Request request{.op = kOps[index / 3], .flags = index % 3 == 1 ? AT_SYMLINK_NOFOLLOW : 0};
  if (index % 3 != 2 && call.args[0] == 0) return std::nullopt;
  const Name name = index % 3 == 2 ? Name::opened(call) : Name::from_cwd(call, 0);
  return with_target(name, [&](Exchange& exchange) {
    const bool lists = request.op == Op::kListXattrs;
    if (request.op != Op::kRemoveXattr) request.length = call.args[lists ? 2 : 3];
    if (request.op == Op::kSetXattr) request.mode = call.args[4];
    if ((!lists && !exchange.add_second_path(call.pointer(1))) ||
        (request.op == Op::kSetXattr && !exchange.add_bytes(call.pointer(2), request.length))) {
      return exchange.give_up(Fallback::kError);
    }
    return exchange.ask_for_bytes(request, call.pointer(lists ? 1 : 2));
  });
}

}  // namespace

Outcome try_path_call(const Call& call) {
  const auto& args = call.args;
  // A null path would be taken for the file that a descriptor has open.
  const auto cwd = [&](size_t index) { return Name::from_cwd(call, index); };
  const auto at = [&](size_t index) {
    return args[index + 1] == 0 ? Name{-1, nullptr} : Name::at(call, index);
  };
  const auto with_mode = [&](Op op, Name name, long mode, int flags = 0) {
    return ask(name, {.op = op, .flags = flags, .mode = static_cast<uint32_t>(mode)});
  };
  switch (call.number) {
      // clang-format off
    case SYS_open:       return open_file(cwd(0), call.fd(1), args[2]);
    case SYS_openat:     return open_file(at(0), call.fd(2), args[3]);
    case SYS_creat:      return open_file(cwd(0), O_WRONLY | O_CREAT | O_TRUNC, args[1]);
    case SYS_stat:       return stat_file(cwd(0), 0, call.pointer(1));
    case SYS_lstat:      return stat_file(cwd(0), AT_SYMLINK_NOFOLLOW, call.pointer(1));
    case SYS_fstat:      return stat_file({call.fd(0), nullptr, /*may_be_a_place=*/true}, 0, call.pointer(1));
    case SYS_newfstatat: return stat_file(named_at(call, args[3]), call.fd(3), call.pointer(2));
    case SYS_statx:
      if ((static_cast<unsigned>(args[3]) & ~kStatxFields) != 0) return std::nullopt;
      return stat_file(named_at(call, args[2]), call.fd(2), call.pointer(4), store_statx);
    case SYS_access:     return with_mode(Op::kAccess, cwd(0), args[1]);
    case SYS_faccessat:  return with_mode(Op::kAccess, at(0), args[2]);
    case SYS_faccessat2: return with_mode(Op::kAccess, at(0), args[2], call.fd(3));
    case SYS_mkdir:      return with_mode(Op::kMakeDirectory, cwd(0), args[1]);
    case SYS_mkdirat:    return with_mode(Op::kMakeDirectory, at(0), args[2]);
    case SYS_chmod:      return change_mode(descriptor_or_path(call.pointer(0)), args[1]);
    case SYS_fchmod:     return change_mode(Name::opened(call), args[1]);
    case SYS_fchmodat:   return change_mode(at(0), args[2]);
    case kSysFchmodat2:  return call.fd(3) == AT_SYMLINK_NOFOLLOW ? with_mode(Op::kChmod, at(0), args[2], call.fd(3)) : Outcome();
    case SYS_unlink:     return with_mode(Op::kUnlink, cwd(0), 0);
    case SYS_rmdir:      return with_mode(Op::kUnlink, cwd(0), 0, AT_REMOVEDIR);
    case SYS_unlinkat:   return with_mode(Op::kUnlink, at(0), 0, call.fd(2));
    case SYS_rename:     return move_or_link(Op::kRename, cwd(0), cwd(1), 0);
    case SYS_renameat:   return move_or_link(Op::kRename, at(0), at(2), 0);
    case SYS_renameat2:  return move_or_link(Op::kRename, at(0), at(2), call.fd(4));
    case SYS_link:       return move_or_link(Op::kLink, cwd(0), cwd(1), 0);
    case SYS_linkat:     return move_or_link(Op::kLink, at(0), at(2), call.fd(4));
    case SYS_symlink:    return make_symlink(call.pointer(0), cwd(1));
    case SYS_symlinkat:  return make_symlink(call.pointer(0), at(1));
    case SYS_readlink:   return read_link(cwd(0), call.pointer(1), call.fd(2));
    case SYS_readlinkat: return read_link(at(0), call.pointer(2), call.fd(3));
    case SYS_chown:      return change_owner(cwd(0), args[1], args[2], 0);
    case SYS_lchown:     return change_owner(cwd(0), args[1], args[2], AT_SYMLINK_NOFOLLOW);
    case SYS_fchown:     return change_owner(Name::opened(call), args[1], args[2], 0);
    case SYS_fchownat:   return change_owner(named_at(call, args[4]), args[2], args[3], call.fd(4));
    case SYS_utimensat:  return set_times(call);
      // clang-format on
    default:
      if (call.number < SYS_setxattr || call.number > SYS_fremovexattr) return std::nullopt;
      return call_xattr(call);
  }
}

}  // namespace bigdir::preload
