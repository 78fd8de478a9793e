#pragma once

#include "ahead/core.h"

// The operations of Filesystem on an inode's attributes.

namespace bigdir::ahead {

Result<Attr> get_attributes(Core& core, Ino ino);
Result<Attr> set_attributes(Core& core, Ino ino, const AttrChange& change);
Status check_access(Core& core, Ino ino, int mask);
Result<std::string> read_target(Core& core, Ino ino);
// As Filesystem::drop_cached.
void forget_path(Core& core, std::string_view path);

}  // namespace bigdir::ahead
