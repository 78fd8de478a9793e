#include <linux/limits.h>
#include <sys/xattr.h>

#include "fs/proxy/descriptor.h"
#include "fs/proxy/source_fs.h"

namespace bigdir::proxy {

Result<std::string> SourceFs::get_xattr(const Location& location, const std::string& name) {
  constexpr size_t kUsualBytes = 1024;
  static_assert(XATTR_LIST_MAX <= XATTR_SIZE_MAX);
  std::string value;
  int64_t length = 0;
  TRY(send_for_inode(SourceCall::kXattr, location, [&](int fd) {
    const std::string path = path_of_descriptor(fd);
    for (const size_t capacity : {kUsualBytes, size_t{XATTR_SIZE_MAX}}) {
      value.resize(capacity);
      length = name == kXattrNames ? listxattr(path.c_str(), value.data(), capacity)
                                   : getxattr(path.c_str(), name.c_str(), value.data(), capacity);
      if (length >= 0 || errno != ERANGE) break;
    }
    return length;
  }));
  return value.substr(0, length);
}

Status SourceFs::set_xattr(const Location& location, const std::string& name,
                           std::string_view value, XattrMode mode) {
  const int flags = mode == XattrMode::kCreate    ? XATTR_CREATE
                    : mode == XattrMode::kReplace ? XATTR_REPLACE
                                                  : 0;
  return send_for_inode(SourceCall::kXattr, location, [&](int fd) {
    return setxattr(path_of_descriptor(fd).c_str(), name.c_str(), value.data(), value.size(),
                    flags);
  });
}

Status SourceFs::remove_xattr(const Location& location, const std::string& name) {
  return send_for_inode(SourceCall::kXattr, location, [&](int fd) {
    return removexattr(path_of_descriptor(fd).c_str(), name.c_str());
  });
}

}  // namespace bigdir::proxy
