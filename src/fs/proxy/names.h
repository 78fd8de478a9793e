#pragma once

#include "fs/proxy/proxy_state.h"

// The operations of Filesystem that change a directory.

namespace bigdir::proxy {

Result<Attr> make_name(ProxyState& proxy, Ino dir, std::string_view name, const NewInode& what,
                       uint32_t umask);
Result<CreatedFile> create_file(ProxyState& proxy, Ino dir, std::string_view name, uint32_t mode,
                                uint32_t umask, int flags);
Result<CreatedFile> create_tmpfile(ProxyState& proxy, Ino dir, uint32_t mode, uint32_t umask,
                                   int flags);
Result<Attr> link_name(ProxyState& proxy, Ino ino, Ino dir, std::string_view name);
Status remove_name(ProxyState& proxy, Ino dir, std::string_view name, bool directory);
Status move_name(ProxyState& proxy, Ino from_dir, std::string_view from_name, Ino to_dir,
                 std::string_view to_name, RenameMode mode, bool whiteout);

}  // namespace bigdir::proxy
