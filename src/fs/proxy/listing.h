#pragma once

#include "fs/proxy/core.h"

namespace bigdir::proxy {

Result<std::unique_ptr<Listing>> open_listing(Core& core, Ino dir);

}  // namespace bigdir::proxy
