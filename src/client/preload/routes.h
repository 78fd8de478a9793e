#pragma once

#include "client/preload/files.h"

// Which paths lead into a bigdir mount. A *route* is a start that paths share, such as "/data/" or
// just the working directory, and the *anchor* to which the kernel resolves it. The server resolves
// the rest. Unless it says otherwise, hold the StateLock.
namespace bigdir::preload {

// Where a call's path starts, and what is left of it.
struct Target {
  File* from;  // An anchor or an open directory.
  Place anchor;
  std::string_view path;

  Connection& connection() const { return *from->connection; }
};

// Whether a call with this path is worth taking the lock for. It needs none. Most processes make
// few calls on a mount, so only a sample of the calls looks for new routes, unless `is_urgent`.
bool may_have_route(int dir, const char* path, bool is_urgent);

// Reads the program's `path`. A call's second path has its own buffer.
std::optional<Target> find_target(int dir, const char* path, bool is_second = false);
// The anchor for a directory that the kernel has open, if there is one.
File* anchor_of(int dir);
// Whether that File::anchor is the working directory or one that the kernel has open, so that its
// mount is busy anyway.
bool is_held_open(uint32_t anchor);

// This thread has made a call that the kernel answered, and may have heard of a change to the
// mounts or to what lies above them. It needs no lock.
void note_kernel_call();
void forget_routes_from(int dir);
void forget_routes();
void stop_finding_routes();
// In a child of fork.
void drop_inherited_routes();

// Makes every call look for a route, for tests.
void look_for_routes_eagerly();

}  // namespace bigdir::preload
