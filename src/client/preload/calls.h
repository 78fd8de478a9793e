#pragma once

#include "client/preload/kernel.h"

// The calls that can go around the kernel. These take the StateLock themselves.
namespace bigdir::preload {

// One that starts from a path, or that may.
Outcome try_path_call(const Call& call);
// One whose first argument is a descriptor.
Outcome try_descriptor_call(const Call& call);

// What the kernel would apply, and the server must be told.
inline uint16_t process_umask = 0;
// The last that a lone thread did with descriptors was to close one, so an open will find a number.
inline bool has_free_number = false;

}  // namespace bigdir::preload
