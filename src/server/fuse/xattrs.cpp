#include <sys/xattr.h>

#include <algorithm>

#include "fs/totals.h"
#include "server/fuse/operations.h"
#include "server/fuse/request.h"
#include "server/fuse/set_id.h"

namespace bigdir::fuse {
namespace {

// A buffer of size 0 asks for the size that is needed.
Status reply_sized(Request& request, std::string_view bytes, size_t capacity) {
  if (capacity == 0) return request.reply(fuse_reply_xattr, bytes.size());
  if (bytes.size() > capacity) return Error(ERANGE);
  return request.reply(fuse_reply_buf, bytes.data(), bytes.size());
}

Status on_getxattr(Request& request, fuse_ino_t ino, const char* name, size_t capacity) {
  // The kernel has checked that the user may read the directory, but totals need more.
  const Caller caller = std::string_view(name).starts_with(kTotalsXattrPrefix)
                            ? Caller{.uid = request.caller().uid, .client = Client::kKernel}
                            : kKernelCaller;
  return reply_sized(request, TRY(request.fs.get_xattr(caller, Ino{ino}, name)), capacity);
}

Status on_listxattr(Request& request, fuse_ino_t ino, size_t capacity) {
  std::vector<std::string> names = TRY(request.fs.list_xattrs(kKernelCaller, Ino{ino}));
  // The kernel protects the values of these, but the server must hide their names.
  const auto is_trusted = [](const std::string& name) { return name.starts_with("trusted."); };
  if (std::ranges::any_of(names, is_trusted) && !request.has_capability(CAP_SYS_ADMIN)) {
    std::erase_if(names, is_trusted);
  }
  std::string list;
  for (const std::string& name : names) list.append(name).push_back('\0');
  return reply_sized(request, list, capacity);
}

Status on_setxattr(Request& request, fuse_ino_t ino, const char* name, const char* value,
                   size_t size, int flags) {
  const XattrMode mode = (flags & XATTR_CREATE) != 0    ? XattrMode::kCreate
                         : (flags & XATTR_REPLACE) != 0 ? XattrMode::kReplace
                                                        : XattrMode::kSet;
  if (std::string_view(name) == "system.posix_acl_access") {
    TRY(clear_set_gid_for_acl(request, Ino{ino}));
  }
  if (name == kCapabilityXattr) request.context.has_set_capabilities = true;
  return request.fs.set_xattr(kKernelCaller, Ino{ino}, name, {value, size}, mode);
}

Status on_removexattr(Request& request, fuse_ino_t ino, const char* name) {
  Status removed = request.fs.remove_xattr(kKernelCaller, Ino{ino}, name);
  if (name != kCapabilityXattr) return removed;
  note_capabilities_removed(request, Ino{ino});
  // For an unprivileged caller, the kernel sends this only before a write or a chown. A mounted
  // directory that refuses here removes the capabilities itself at that call.
  return removed.code() == EPERM ? Status() : removed;
}

}  // namespace

void add_xattr_operations(fuse_lowlevel_ops& operations) {
  operations.getxattr = handle<on_getxattr>;
  operations.listxattr = handle<on_listxattr>;
  operations.setxattr = handle<on_setxattr>;
  operations.removexattr = handle<on_removexattr>;
}

}  // namespace bigdir::fuse
