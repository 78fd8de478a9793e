#pragma once

#include <sys/ioctl.h>

#include "base/mount_table.h"
#include "server/control/socket.h"

// Abstract sockets do not cross network namespaces, but a socket file does. So a client that finds
// no server listens on a file without a name, and asks through the mount to be called back. The
// server reaches that file through the client's descriptors in /proc.
namespace bigdir {

// An ioctl on a directory, with the number of the client's descriptor of the file.
inline constexpr uint32_t kCallBackCommand = _IOW(0xbd, 0x80, int32_t);

// The client's side.
Result<ControlSocket> await_call_back(const MountEntry& mount);
// The server's side, for the ioctl of `thread`, which belongs to `user`.
Result<ControlSocket> call_back(pid_t thread, uid_t user, std::string_view argument);

}  // namespace bigdir
