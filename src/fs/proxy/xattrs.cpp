#include "base/text.h"
#include "fs/proxy/proxy_filesystem.h"

namespace bigdir::proxy {
namespace {

using XattrChange = std::function<Status(const Location&)>;

Status change_xattr(ProxyState& proxy, Ino ino, std::string_view name, XattrChange change) {
  // An ACL sets the mode too.
  const bool is_acl = name.starts_with("system.");
  Status status = proxy.execute({{Operand::kInode, ino}}, [=, &proxy](Request& request) -> Status {
    TRY(change_inode(proxy, ino, request, change));
    if (is_acl && request.locations[0].inode_id->type == FileType::kDirectory) {
      (void)fetch_attributes(proxy, ino, request);
    }
    return {};
  });
  if (is_acl) proxy.changes.raise({Change::Kind::kAttributes, ino});
  return status;
}

Result<std::string> read_xattr(ProxyState& proxy, Ino ino, std::string_view name) {
  {
    const Lock lock(proxy.mutex);
    CachedInode& inode = *TRY(proxy.find(ino));
    std::optional<Result<std::string>> known = proxy.cache.fresh_xattr(inode, name);
    proxy.counters.xattrs.count(known.has_value());
    if (known && known->code() == EOPNOTSUPP) return *known;
    proxy.prefetcher.on_get_xattr(inode, name, !known);
    if (known) {
      proxy.counters.prefetches_used += std::exchange(inode.xattrs->prefetched, false);
      return *std::move(known);
    }
  }
  return proxy.execute(
      {{Operand::kInode, ino}}, [&proxy, ino, name = std::string(name)](Request& request) {
        Result<std::string> answer = proxy.source->get_xattr(request.locations[0], name);
        const Lock lock(proxy.mutex);
        proxy.cache.store_xattr(proxy.inode(ino), name, answer, request.since);
        return answer;
      });
}

}  // namespace

Result<std::string> ProxyFilesystem::get_xattr(const Caller& /*caller*/, Ino ino,
                                               std::string_view name) {
  TRY(check_xattrs());
  if (name == kXattrNames) return Error(ERANGE);
  return read_xattr(*proxy_, ino, name);
}

Result<std::vector<std::string>> ProxyFilesystem::list_xattrs(const Caller& /*caller*/, Ino ino) {
  TRY(check_xattrs());
  const std::string list = TRY(read_xattr(*proxy_, ino, kXattrNames));
  const std::vector<std::string_view> names = split(list, '\0');
  return std::vector<std::string>(names.begin(), names.end());
}

Status ProxyFilesystem::set_xattr(const Caller& /*caller*/, Ino ino, std::string_view name,
                                  std::string_view value, XattrMode mode) {
  TRY(check_xattrs());
  TRY(check_writable());
  ProxyState& proxy = *proxy_;
  {
    const Lock lock(proxy.mutex);
    const FileId& id = TRY(proxy.find(ino))->attr.id;
    if (proxy.cache.xattr_support.lacks(id, XattrSupport::kSet, name, proxy.cache.now())) {
      return Error(EOPNOTSUPP);
    }
  }
  return change_xattr(proxy, ino, name,
                      [&proxy, name = std::string(name), value = std::string(value),
                       mode](const Location& location) {
                        Status status = proxy.source->set_xattr(location, name, value, mode);
                        const Lock lock(proxy.mutex);
                        proxy.cache.xattr_support.record(*location.inode_id, XattrSupport::kSet,
                                                         name, status.code(),
                                                         proxy.cache.begin_fetch().expires);
                        return status;
                      });
}

Status ProxyFilesystem::remove_xattr(const Caller& /*caller*/, Ino ino, std::string_view name) {
  TRY(check_xattrs());
  TRY(check_writable());
  ProxyState& proxy = *proxy_;
  return change_xattr(proxy, ino, name,
                      [&proxy, name = std::string(name)](const Location& location) {
                        return proxy.source->remove_xattr(location, name);
                      });
}

}  // namespace bigdir::proxy
