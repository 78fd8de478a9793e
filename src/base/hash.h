#pragma once

#include <cstdint>
#include <string_view>

namespace bigdir {

// XXH3, 64 bits. Both results are stored in volumes, so neither may ever change.
uint64_t checksum(std::string_view bytes);
uint64_t keyed_hash(std::string_view bytes, uint64_t key);

// Verifies a stored checksum. In a fuzzing build it always passes, so that inputs reach the
// parsers.
bool checksum_matches(std::string_view bytes, uint64_t expected);

}  // namespace bigdir
