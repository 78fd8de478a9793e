// Notices are written by hand: libfuse 3.14 and its time's kernel headers lack pruning, and later
// releases changed the call that expires a name.

#include "server/fuse/notices.h"

#include <linux/fuse.h>
#include <sys/uio.h>

#include <array>
#include <string>

#include "base/blocking.h"

namespace bigdir::fuse {
namespace {

constexpr int kNotifyPrune = 9;
constexpr uint32_t kExpireOnly = 1;

struct PruneNotice {
  uint32_t count;
  uint32_t padding;
  uint64_t spare;
};

// False means that the kernel does not have the thing.
template <class Notice>
bool send_notice(int device, int code, Notice notice, std::span<const std::byte> tail = {}) {
  fuse_out_header header{.error = code};
  header.len = sizeof header + sizeof notice + tail.size();
  const std::array<iovec, 3> parts{{{&header, sizeof header},
                                    {&notice, sizeof notice},
                                    {const_cast<std::byte*>(tail.data()), tail.size()}}};
  return ::writev(device, parts.data(), parts.size()) >= 0;
}

}  // namespace

void invalidate_attributes(int device, Ino ino) {
  send_notice(device, FUSE_NOTIFY_INVAL_INODE, fuse_notify_inval_inode_out{raw(ino), -1, 0});
}

void invalidate_pages(int device, Ino ino, uint64_t offset, uint64_t length) {
  const BlockingScope blocking;
  send_notice(device, FUSE_NOTIFY_INVAL_INODE,
              fuse_notify_inval_inode_out{raw(ino), static_cast<int64_t>(offset),
                                          static_cast<int64_t>(length)});
}

bool invalidate_name(int device, Ino dir, std::string_view name, NameNotice kind) {
  const fuse_notify_inval_entry_out entry{raw(dir), static_cast<uint32_t>(name.size()),
                                          kind == NameNotice::kExpire ? kExpireOnly : 0};
  const std::string terminated(name);
  return send_notice(device, FUSE_NOTIFY_INVAL_ENTRY, entry,
                     std::as_bytes(std::span(terminated.c_str(), name.size() + 1)));
}

void prune_inodes(int device, std::span<const Ino> inos) {
  send_notice(device, kNotifyPrune, PruneNotice{static_cast<uint32_t>(inos.size())},
              std::as_bytes(inos));
}

}  // namespace bigdir::fuse
