#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <vector>

#include "ops/bulk/member.h"

// What reading and writing archives have in common.
namespace bigdir::ops {

Error archive_error(archive* handle);
// Whether the last warning only says that a name was taken as the bytes that it is.
bool is_charset_warning(archive* handle);

// Linux keeps ACLs among the extended attributes; archives have a place of their own for them.
void read_xattrs(archive_entry* entry, std::vector<Xattr>& xattrs);
void write_xattrs(archive_entry* entry, std::span<const Xattr> xattrs);

}  // namespace bigdir::ops
