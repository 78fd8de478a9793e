#pragma once

#include "fs/proxy/proxy_state.h"

namespace bigdir::proxy {

Result<std::unique_ptr<Listing>> open_listing(ProxyState& proxy, Ino dir);

}  // namespace bigdir::proxy
