#pragma once

#include <linux/ioctl.h>
#include <linux/limits.h>
#include <sys/stat.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

// What a program under `bigdir run` and a server say to each other, through shared memory. The
// preloaded library includes this, so it needs no library. See docs/internals/bypass.md.
namespace bigdir::bypass {

// Raise it with any change to this file.
inline constexpr uint32_t kProtocolVersion = 2;

// An ioctl on any directory of a mount. The kernel vouches for the thread that sends it.
struct Hello {
  uint32_t version = kProtocolVersion;
  int32_t thread = 0;   // The sender's own idea of its id, which differs in another PID namespace.
  int32_t memory = -1;  // A memfd that holds a Channel, sealed against shrinking.
};
inline constexpr uint32_t kHelloCommand = _IOW(0xbd, 1, Hello);

// A client names what it has open by these, and chooses them itself.
using HandleId = uint32_t;
inline constexpr HandleId kMaxHandles = 1024;

inline constexpr uint32_t kMaxDataBytes = 256 * 1024;
// A file up to this size comes whole with its open. A larger one that is only read goes through the
// mount, which reads ahead.
inline constexpr uint32_t kMaxContentsBytes = 128 * 1024;

// Those with a path take it from `handle`, and an empty one means that handle's own file.
enum class Op : uint8_t {
  kAnchor,   // Opens `other` on the client's descriptor `flags`.
  kRecheck,  // Does nothing else.
  kOpen,     // Opens `other`. Gives `stat` and, if it `is_cacheable`, a small file's contents.
  kStat,     // This and those below take AT_ flags, unless they say otherwise.
  kAccess,   // `mode`
  kMakeDirectory,
  kSymlink,  // The target is the second path.
  kLink,     // To the second path from `other`.
  kRename,   // Likewise. RENAME_ flags.
  kUnlink,
  kReadLink,
  kChmod,
  kChown,
  kSetTimes,
  kGetXattr,  // The name is the second path. `length` is the room for the value.
  kListXattrs,
  kSetXattr,  // `mode` has the XATTR_ flags.
  kRemoveXattr,
  kRead,
  kWrite,  // With O_APPEND in `flags`, at the end. Gives the new `offset`.
  kTruncate,
  kCopy,  // To `other`, at `other_offset`.
  kSync,
  kList,      // `length` bytes of getdents64 from `offset`. If `flags`, a Stat for each follows.
  kPathOf,    // From the handle's anchor, as it is now.
  kHandOver,  // A secret name in the anchor. See handovers.h.
};

// In a directory that is handed over, these lead to the file.
inline constexpr std::string_view kNameToOpen = "open";
inline constexpr std::string_view kNameToCreate = "create";

// Why a call went through the mount.
enum class Fallback : uint8_t {
  kCached,  // The kernel has the file, or remembers that the name is missing.
  kError,   // The kernel is left to say which.
  kPath,    // It leaves the anchor, or has an unusual form.
  kLargeFile,
  kSpecialFile,
  kMounts,  // The mount is read-only or synchronous, has another inside, or has changed.
  kCall,    // The bypass has no such call, or not with those flags.
  kBadPointer,
};
inline constexpr std::array<std::string_view, 8> kFallbackNames{
    "cached", "error", "path", "large_file", "special_file", "mounts", "call", "bad_pointer"};

struct Timestamp {
  int64_t seconds;
  int64_t nanoseconds;  // Or UTIME_NOW or UTIME_OMIT, in a request.

  // The kernel refuses or clamps the others.
  bool is_ordinary() const {
    return nanoseconds == UTIME_NOW || nanoseconds == UTIME_OMIT ||
           (nanoseconds >= 0 && nanoseconds < 1'000'000'000 && seconds != INT64_MAX &&
            seconds != INT64_MIN);
  }
};

struct Stat {
  uint64_t ino;  // Zero if the rest is unknown.
  uint64_t size;
  uint64_t blocks;
  uint64_t device;
  uint32_t mode;
  uint32_t links;
  uint32_t uid;
  uint32_t gid;
  uint32_t block_size;
  std::array<uint32_t, 3> nanoseconds;  // Of the access, modification and change times.
  std::array<int64_t, 3> seconds;
};

// `data` holds the path, the second path and any other bytes, end to end.
struct Request {
  Op op;
  // The client may have heard of a change to the mount table since its last request.
  uint8_t recheck;
  uint16_t path_bytes;
  uint16_t second_path_bytes;
  uint16_t umask;
  HandleId handle;
  HandleId other;
  int32_t flags;
  uint32_t mode;
  uint64_t offset;
  uint64_t length;
  uint64_t other_offset;
  uint32_t uid;
  uint32_t gid;
  std::array<Timestamp, 2> times;
};

// A lease lets a client *post* requests on one open file, which means not to wait for them. Each
// kind includes those before it. See write_behind.h.
enum class Lease : uint8_t { kNone, kWrites, kModeAndTimes, kOwner };

inline constexpr uint32_t kMaxPosts = 64;
inline constexpr uint32_t kMaxPostedBytes = 256 * 1024;
inline constexpr uint64_t kMaxPostedOffset = uint64_t{1} << 48;
// A bit of `Channel::posted`.
inline constexpr uint32_t kLeaseHasEnded = 1U << 31;

struct alignas(64) Post {
  Request request;  // A write has the next bytes of `Channel::posted_data`.
  uint64_t cycles;  // The time stamp counter, when the program made the call.
};

// Whether a request cannot be refused under `lease`, and so may be posted.
inline bool covers(Lease lease, const Request& request) {
  const auto& [atime, mtime] = request.times;
  switch (request.op) {
    case Op::kWrite:
      return lease >= Lease::kWrites && request.offset <= kMaxPostedOffset && request.length > 0;
    case Op::kChmod:
      return lease >= Lease::kModeAndTimes;
    case Op::kSetTimes:
      return lease >= Lease::kModeAndTimes && atime.is_ordinary() && mtime.is_ordinary() &&
             (atime.nanoseconds != UTIME_OMIT || mtime.nanoseconds != UTIME_OMIT);
    case Op::kChown:
      return lease >= Lease::kOwner;
    default:
      return false;
  }
}

struct Reply {
  int64_t result;    // A count of bytes in `data`, or minus an errno.
  bool is_declined;  // Nothing was done, and the call must go through the mount.
  Fallback reason;
  bool is_cacheable;  // It stays true until `Channel::epoch` moves.
  bool is_in_kernel;  // The kernel could have answered from its cache.
  Lease lease;        // A new one, on the file `leased`, which has `leased_size`.
  uint16_t leased;
  uint64_t leased_size;
  uint64_t offset;
  Stat stat;
};

// One request at a time. Each side polls for a while, then sleeps on the other's counter.
struct Channel {
  static constexpr size_t kLine = 64;
  static constexpr uint32_t kNoCoreToSpare = UINT32_MAX;

  // Written by the client.
  alignas(kLine) std::atomic<uint32_t> requested;
  std::atomic<uint32_t> closed_count;
  // How many of `posts` there are. The client adds one by compare-and-swap, so that it either comes
  // before the server sets kLeaseHasEnded, or fails.
  std::atomic<uint32_t> posted;
  std::atomic<uint32_t> client_sleeps;
  std::atomic<uint32_t> is_interrupted;
  std::atomic<uint32_t> client_core;
  Request request;
  // A ring of handles that were closed. The server takes them before the next request.
  alignas(kLine) std::array<std::atomic<uint16_t>, kMaxHandles> closed;
  // Statistics of calls that made no request.
  alignas(kLine) std::atomic<uint64_t> local_calls;
  std::array<std::atomic<uint64_t>, kFallbackNames.size()> fallbacks;

  // Written by the server.
  alignas(kLine) std::atomic<uint32_t> answered;
  std::atomic<uint32_t> server_sleeps;
  std::atomic<uint32_t> server_core;  // Or kNoCoreToSpare.
  Reply reply;
  alignas(kLine) std::atomic<uint64_t> epoch;  // Rises with every change to the filesystem.

  // Either side sets it, for good. A request that the server has not answered by then was not done.
  alignas(kLine) std::atomic<uint32_t> has_ended;
  // A robust futex, in which the kernel marks the server's death. Zero until the session has begun.
  std::atomic<uint32_t> server_thread;
  // The errno of a post that failed, and its file. The client clears it when it tells the program.
  std::atomic<int32_t> failure;
  std::atomic<uint64_t> failed_ino;

  alignas(kLine) std::array<char, 2 * PATH_MAX + kMaxDataBytes> data;
  std::array<Post, kMaxPosts> posts;
  std::array<char, kMaxPostedBytes> posted_data;
};

// The head of a record of getdents64. Its name follows, ended by a zero and padded to eight bytes.
struct [[gnu::packed]] Dirent {
  uint64_t ino;
  uint64_t position;
  uint16_t bytes;
  uint8_t type;
};

}  // namespace bigdir::bypass
