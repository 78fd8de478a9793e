#pragma once

#include "fs/proxy/proxy_state.h"

// The operations of Filesystem on extended attributes.

namespace bigdir::proxy {

Result<std::string> read_xattr(ProxyState& proxy, Ino ino, std::string_view name);
Result<std::vector<std::string>> read_xattr_names(ProxyState& proxy, Ino ino);
Status write_xattr(ProxyState& proxy, Ino ino, std::string_view name, std::string_view value,
                   XattrMode mode);
Status erase_xattr(ProxyState& proxy, Ino ino, std::string_view name);

}  // namespace bigdir::proxy
