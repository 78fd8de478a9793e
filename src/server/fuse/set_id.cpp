#include "server/fuse/set_id.h"

#include <unistd.h>

#include "server/fuse/raw_request.h"

namespace bigdir::fuse {
namespace {

Result<Attr> shown_attr(Request& request, Ino ino) {
  return request.context.with_shown_owner(TRY(request.fs.get_attr(ino)));
}

bool keeps_set_id(const Request& request) { return request.has_capability(CAP_FSETID); }

// A mounted directory clears the bits by the server's privileges, which exceed the caller's only
// when the server is root.
bool is_left_to_source(const Request& request) {
  return request.context.traits.checks_permissions && (::geteuid() != 0 || keeps_set_id(request));
}

// The calling thread, with just what Caller's set-id rules ask about this file.
Caller caller_for(const Request& request, const Attr& attr) {
  return {.gid = request.in_group(attr.gid) ? attr.gid : request.caller().gid,
          .capabilities = keeps_set_id(request) ? capability_bit(CAP_FSETID) : 0};
}

bool has_set_id(const Attr& attr) { return !attr.is_directory() && (attr.mode & kSetIdBits) != 0; }

uint32_t mode_without_set_id(const Request& request, const Attr& attr) {
  return caller_for(request, attr).mode_after_chown(attr) & ALLPERMS;
}

// For a request whose reply does not carry the mode.
Status set_mode_and_invalidate(Request& request, const Attr& attr, uint32_t mode) {
  if (mode == (attr.mode & ALLPERMS)) return {};
  TRY(request.fs.set_attr(kKernelCaller, attr.ino, {.mode = mode}));
  request.context.invalidator.invalidate({Change::Kind::kAttributes, attr.ino});
  return {};
}

uint64_t thread_and_file(const Request& request, Ino ino) {
  return (uint64_t{static_cast<uint32_t>(request.thread())} << 32) ^ raw(ino);
}

// An empty SETATTR is either chown(-1, -1), which clears the bits if the caller may chmod, or the
// kernel's preparation for a write. Without CAP_FSETID the write clears them anyway. With it they
// must stay, so a write is recognised by the REMOVEXATTR of security.capability just before.
bool empty_change_clears(Request& request, const Attr& attr) {
  if (!keeps_set_id(request)) return request.caller().uid == attr.uid;
  return request.context.lost_capabilities.exchange(0) != thread_and_file(request, attr.ino);
}

}  // namespace

Status clear_set_id_for_write(Request& request, Ino ino) {
  if (!RawRequest::clears_set_id() || is_left_to_source(request)) return {};
  const Attr attr = TRY(shown_attr(request, ino));
  if (!has_set_id(attr)) return {};
  return set_mode_and_invalidate(request, attr, mode_without_set_id(request, attr));
}

Status clear_capabilities_for_direct_write(Request& request, Ino ino) {
  // The file is new, so only a request can have given it any.
  if (!request.context.has_set_capabilities) return {};
  const Result<std::string> found = request.fs.get_xattr(kKernelCaller, ino, kCapabilityXattr);
  if (found.code() == ENODATA) return {};
  TRY(found);
  return request.fs.remove_xattr(kKernelCaller, ino, kCapabilityXattr);
}

Status clear_set_id_for_range(Request& request, Ino ino) {
  if (is_left_to_source(request)) return {};
  const Attr attr = TRY(shown_attr(request, ino));
  if (!has_set_id(attr) || keeps_set_id(request)) return {};
  return set_mode_and_invalidate(request, attr, mode_without_set_id(request, attr));
}

Status clear_set_id_for_change(Request& request, Ino ino, AttrChange& change) {
  if (change.mode) return {};
  const bool is_empty =
      !change.uid && !change.gid && !change.size && !change.atime && !change.mtime;
  if ((!is_empty && !RawRequest::clears_set_id()) || is_left_to_source(request)) return {};
  const Attr attr = TRY(shown_attr(request, ino));
  if (has_set_id(attr) && (!is_empty || empty_change_clears(request, attr))) {
    change.mode = mode_without_set_id(request, attr);
  }
  return {};
}

// From Linux 6.0 the kernel has done this already.
Result<mode_t> clear_set_gid_for_new_file(Request& request, Ino dir, mode_t mode) {
  constexpr uint32_t kRunsAsGroup = S_ISGID | S_IXGRP;
  if ((mode & kRunsAsGroup) != kRunsAsGroup || is_left_to_source(request)) return mode;
  const Attr parent = TRY(shown_attr(request, dir));
  if ((parent.mode & S_ISGID) == 0) return mode;
  return caller_for(request, parent).may_set_gid(parent.gid) ? mode : mode & ~S_ISGID;
}

Status clear_set_gid_for_acl(Request& request, Ino ino) {
  if (is_left_to_source(request)) return {};
  const Attr attr = TRY(shown_attr(request, ino));
  if ((attr.mode & S_ISGID) == 0 || caller_for(request, attr).may_set_gid(attr.gid)) return {};
  return set_mode_and_invalidate(request, attr, attr.mode & ALLPERMS & ~S_ISGID);
}

void note_capabilities_removed(Request& request, Ino ino) {
  request.context.lost_capabilities = thread_and_file(request, ino);
}

}  // namespace bigdir::fuse
