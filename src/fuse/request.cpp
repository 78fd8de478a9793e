#include "fuse/request.h"

#include <algorithm>
#include <bit>
#include <climits>

#include "fs/stat.h"
#include "fuse/loop.h"

namespace bigdir::fuse {
namespace {

// The C library sizes its listing buffer by this, so a large directory needs fewer round trips.
// Files keep to a page, which databases take as their unit of rewriting.
blksize_t block_size_of(const Attr& attr) {
  if (!attr.is_directory()) return kPageBytes;
  return static_cast<blksize_t>(std::clamp(std::bit_floor(attr.size), kPageBytes, 256 * kKiB));
}

}  // namespace

fuse_entry_param entry_of(const Traits& traits, const Attr& attr) {
  fuse_entry_param entry{.ino = raw(attr.ino), .attr = stat_of(attr)};
  // The kernel makes the root by itself, with generation 0.
  entry.generation = attr.ino == kRootIno ? 0 : traits.generation;
  entry.attr.st_blksize = block_size_of(attr);
  entry.attr_timeout = entry.entry_timeout =
      std::min(std::chrono::duration<double>(attr.lifetime.left).count(), kForeverSeconds);
  return entry;
}

std::span<char> reply_buffer(size_t bytes) {
  thread_local const auto buffer = std::make_unique_for_overwrite<char[]>(kMaxTransferBytes);
  return {buffer.get(), std::min(bytes, kMaxTransferBytes)};
}

Caller Request::caller() const {
  const fuse_ctx& who = *fuse_req_ctx(request_);
  return {.uid = who.uid, .gid = who.gid, .umask = who.umask};
}

bool Request::in_group(gid_t group) const {
  if (caller().gid == group) return true;
  std::vector<gid_t> groups(NGROUPS_MAX);
  groups.resize(
      std::clamp(fuse_req_getgroups(request_, NGROUPS_MAX, groups.data()), 0, NGROUPS_MAX));
  return std::ranges::find(groups, group) != groups.end();
}

bool Request::reply_entry(const Attr& attr, const fuse_file_info* opened) {
  const fuse_entry_param entry = entry_of(context.traits, attr);
  if (context.has_stale_pages(attr)) context.versions.drop_pages(attr.ino);
  const bool taken = opened != nullptr ? reply(fuse_reply_create, &entry, opened)
                                       : reply(fuse_reply_entry, &entry);
  context.settle_holds({&attr.ino, 1}, taken);
  return taken;
}

void Request::reply_attr(const Attr& attr) {
  const fuse_entry_param entry = entry_of(context.traits, attr);
  if (context.has_stale_pages(attr)) context.versions.drop_pages(attr.ino);
  reply(fuse_reply_attr, &entry.attr, entry.attr_timeout);
}

void Request::finish(const Status& outcome) {
  if (request_ == nullptr) return;
  // After one ENOSYS the kernel never asks again, and takes every later fsync for a success.
  reply(fuse_reply_err, outcome.code() == ENOSYS ? EOPNOTSUPP : outcome.code());
}

}  // namespace bigdir::fuse
