#pragma once

#include <memory>

#include "engine/backend/inbox.h"
#include "engine/backend/s3/client.h"

namespace bigdir {

// The objects PREFIX/bigdir.inbox/NAME.
std::unique_ptr<Inbox> open_bucket_inbox(std::unique_ptr<s3::Client> client);

// Removes the last objects of a volume that has no segments and no writer any more.
Status remove_bucket_superblock(s3::Client& client);

}  // namespace bigdir
