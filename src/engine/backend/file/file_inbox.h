#pragma once

#include <memory>

#include "engine/backend/inbox.h"

namespace bigdir {

// The directory PATH.inbox, which exists while it has messages. It is open to those who may write
// the volume, and one that belongs to anybody else is ignored.
std::unique_ptr<Inbox> open_file_inbox(std::string volume_path);

}  // namespace bigdir
