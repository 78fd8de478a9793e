#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <vector>

#include "ops/bulk/member.h"

// Converts libarchive's errors and extended attributes, for the readers and the writer.
namespace bigdir::ops {

Error archive_error(archive* handle);
// Whether the last warning only says that a name could not be transcoded and was kept as bytes.
bool is_charset_warning(archive* handle);

// Linux stores ACLs as extended attributes, while archives have separate fields for them.
void read_xattrs(archive_entry* entry, std::vector<Xattr>& xattrs);
void write_xattrs(archive_entry* entry, std::span<const Xattr> xattrs);

}  // namespace bigdir::ops
