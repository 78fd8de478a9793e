#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace bigdir {

// Counters and gauges by "group.name". Units end the names: "cache.bytes", "commit.last_us".
using Stats = std::map<std::string, uint64_t>;

}  // namespace bigdir
