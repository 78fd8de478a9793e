#pragma once

#include "fs/proxy/core.h"

// The operations of Filesystem that change a directory.

namespace bigdir::proxy {

Result<Attr> make_name(Core& core, Ino dir, std::string_view name, const NewInode& what,
                       uint32_t umask);
Result<CreatedFile> create_file(Core& core, Ino dir, std::string_view name, uint32_t mode,
                                uint32_t umask, int flags);
Result<CreatedFile> create_nameless(Core& core, Ino dir, uint32_t mode, uint32_t umask, int flags);
Result<Attr> link_name(Core& core, Ino ino, Ino dir, std::string_view name);
Status remove_name(Core& core, Ino dir, std::string_view name, bool directory);
Status move_name(Core& core, Ino from_dir, std::string_view from_name, Ino to_dir,
                 std::string_view to_name, RenameMode mode, bool whiteout);

}  // namespace bigdir::proxy
