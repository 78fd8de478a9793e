#pragma once

#include "fs/filesystem.h"
#include "server/fuse/libfuse.h"

namespace bigdir::fuse {

// Each of these fills in the handlers of one family of requests. One that is left out gets ENOSYS,
// after which the kernel never sends that request again.
void add_init(fuse_lowlevel_ops& operations);
void add_name_operations(fuse_lowlevel_ops& operations);
void add_attribute_operations(fuse_lowlevel_ops& operations);
void add_listing_operations(fuse_lowlevel_ops& operations);
void add_content_operations(fuse_lowlevel_ops& operations);
void add_seek_operation(fuse_lowlevel_ops& operations);
void add_xattr_operations(fuse_lowlevel_ops& operations);
void add_open_operations(fuse_lowlevel_ops& operations, const Traits& traits);
// Only with Traits::opens_files.
void add_lock_operations(fuse_lowlevel_ops& operations);

}  // namespace bigdir::fuse
