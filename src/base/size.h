#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace bigdir {

// Reads a number of bytes as people type it: 4096, 512M, 1g, 2GiB, 1.5G, 10MB. Every unit is a
// power of 1024.
Result<uint64_t> parse_size(std::string_view text);

// For people to read: "512 B", "1.5 GiB".
std::string format_size(uint64_t bytes);

}  // namespace bigdir
