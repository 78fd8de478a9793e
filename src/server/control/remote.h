#pragma once

#include <functional>

#include "ops/bulk/place.h"
#include "server/control/client.h"
#include "server/control/server.h"

// A place in a live mount: the server works on the files, and the client on all that is outside.
//
// A client names a place by a path from a directory that it has open, and sends the descriptor
// along. So the kernel has judged the way there, with all its rules of mounts and namespaces, and
// the server checks the rest against the peer's credentials. It opens no path of the host.
namespace bigdir::ops {

// `path` starts at the directory `anchor`, which lies in `mount`.
std::unique_ptr<Place> remote_place(MountEntry mount, std::string anchor, std::string path);

// The server's side. `device` is that of its mount, as "MAJOR:MINOR". Each call gets a front of its
// own.
ControlCommand place_command(Filesystem& fs, std::string device,
                             std::function<std::unique_ptr<Front>()> make_front);

}  // namespace bigdir::ops
