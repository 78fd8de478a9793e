#pragma once

#include <vector>

#include "fs/parts.h"
#include "server/control/server.h"

namespace bigdir::server {

// What a ControlClient can ask of a mounted volume as a whole.
//
//   hold     outputs a superblock, and keeps its blocks in place until the client sends or hangs up
//   mend     outputs how many nodes got a second good copy
//   compact  outputs FREED_FILES MOVED_BYTES now and then
std::vector<ControlCommand> maintenance_commands(const FilesystemParts& source);

}  // namespace bigdir::server
