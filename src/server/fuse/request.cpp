#include "server/fuse/request.h"

#include <algorithm>

#include "fs/stat.h"

namespace bigdir::fuse {

namespace {

double timeout_of(const Attr& attr) {
  return std::min(std::chrono::duration<double>(attr.lifetime.left).count(), kForeverSeconds);
}

// What may not be cached at all stays so.
void lengthen(fuse_entry_param& entry, std::chrono::duration<double> granted) {
  for (double* timeout : {&entry.entry_timeout, &entry.attr_timeout}) {
    if (*timeout > 0) *timeout = std::max(*timeout, granted.count());
  }
}

}  // namespace

fuse_entry_param entry_of(const Context& context, const Attr& attr) {
  fuse_entry_param entry{.ino = raw(attr.ino), .attr = stat_of(context.with_shown_owner(attr))};
  // The kernel makes the root by itself, with generation 0.
  entry.generation = attr.ino == kRootIno ? 0 : context.traits.generation;
  entry.attr.st_blksize = mounted_block_size(attr);
  entry.attr_timeout = entry.entry_timeout = timeout_of(attr);
  if (context.cannot_expire_entries()) {
    entry.entry_timeout = std::min<double>(entry.entry_timeout, kShortEntryTimeout.count());
  }
  // The next stat then sends GETATTR, which forces write-back.
  if (context.may_hide_blocks(attr)) entry.attr_timeout = 0;
  // The bypass may change it before the kernel has the inode, which it could then not be told to
  // drop.
  if (attr.is_directory() && context.has_bypass_clients()) entry.attr_timeout = 0;
  // The first write sends no request, and the kernel would go on showing no blocks.
  if (context.has_writeback_cache() && attr.type() == FileType::kRegular && attr.blocks == 0) {
    entry.attr.st_blocks = 1;
  }
  return entry;
}

Caller Request::caller() const {
  const fuse_ctx& who = *fuse_req_ctx(request_);
  return {.uid = who.uid,
          .gid = who.gid,
          .umask = who.umask,
          .is_checked = true,
          .client = Client::kKernel};
}

std::optional<Result<Attr>> Request::handed_over(Ino dir, std::string_view name,
                                                 bool creates) const {
  return context.has_bypass_clients() ? context.bypass->hand_over(dir, name, creates)
                                      : std::nullopt;
}

Error Request::refusal_of_new_name(const Error& cause) const {
  // The kernel's negative entry was out of date. After ESTALE it looks again, as O_CREAT needs.
  return cause.code() == EEXIST && context.bypass != nullptr ? Error(Error::kStale) : cause;
}

Status Request::reply_entry(const Attr& attr, const fuse_file_info* opened, Ino dir,
                            std::string_view name) {
  fuse_entry_param entry = entry_of(context, attr);
  if (context.has_stale_pages(attr)) context.invalidator.invalidate_pages(attr.ino);
  if (!name.empty()) lengthen(entry, delegate(attr.ino, dir, name));
  Status sent = opened != nullptr ? reply(fuse_reply_create, &entry, opened)
                                  : reply(fuse_reply_entry, &entry);
  context.account_lookups({&attr.ino, 1}, sent.ok());
  return sent;
}

Status Request::reply_attr(const Attr& attr, bool is_getattr) {
  fuse_entry_param entry = entry_of(context, attr);
  // The kernel discards this one reply if a notification has overtaken it.
  if (is_getattr && attr.is_directory()) entry.attr_timeout = timeout_of(attr);
  if (context.has_stale_pages(attr)) context.invalidator.invalidate_pages(attr.ino);
  lengthen(entry, delegate(attr.ino));
  return reply(fuse_reply_attr, &entry.attr, entry.attr_timeout);
}

void Request::finish(const Status& outcome) {
  if (request_ == nullptr) return;
  // After one ENOSYS the kernel never asks again, and reports every later fsync as a success.
  fuse_reply_err(request_, outcome.code() == ENOSYS ? EOPNOTSUPP : outcome.code());
}

}  // namespace bigdir::fuse
