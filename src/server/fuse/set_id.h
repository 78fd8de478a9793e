#pragma once

#include "server/fuse/request.h"

// When a file loses its set-uid and set-gid bits, by the rules of the kernel's own filesystems.
//
// HANDLE_KILLPRIV_V2 leaves that to the server. The kernel still removes security.capability,
// except for a direct write, and holds the file's lock throughout. A mounted directory follows
// these rules by itself, so for one of those this acts only where the server is root and the caller
// lacks CAP_FSETID.
namespace bigdir::fuse {

// Each of these comes before the change that it names.
Status clear_set_id_for_write(Request& request, Ino ino);
Status clear_capabilities_for_direct_write(Request& request, Ino ino);
// For fallocate and copy_file_range, whose requests carry no flag for it.
Status clear_set_id_for_range(Request& request, Ino ino);
Status clear_set_id_for_change(Request& request, Ino ino, AttrChange& change);
Status clear_set_gid_for_acl(Request& request, Ino ino);
// Returns the mode to make the file with.
Result<mode_t> clear_set_gid_for_new_file(Request& request, Ino dir, mode_t mode);

void note_capabilities_removed(Request& request, Ino ino);

}  // namespace bigdir::fuse
