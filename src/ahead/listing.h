#pragma once

#include "ahead/core.h"

namespace bigdir::ahead {

Result<std::unique_ptr<Listing>> open_listing(Core& core, Ino dir);

}  // namespace bigdir::ahead
