#pragma once

#include "fs/proxy/core.h"

// The operations of Filesystem on extended attributes.

namespace bigdir::proxy {

Result<std::string> read_xattr(Core& core, Ino ino, std::string_view name);
Result<std::vector<std::string>> read_xattr_names(Core& core, Ino ino);
Status write_xattr(Core& core, Ino ino, std::string_view name, std::string_view value,
                   XattrMode mode);
Status erase_xattr(Core& core, Ino ino, std::string_view name);

}  // namespace bigdir::proxy
