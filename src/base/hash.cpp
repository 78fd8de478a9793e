#include "base/hash.h"

#include <xxhash.h>

namespace bigdir {

uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t keyed_hash(std::string_view bytes, uint64_t key) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), key);
}

bool checksum_matches([[maybe_unused]] std::string_view bytes, [[maybe_unused]] uint64_t expected) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return true;
#else
  return checksum(bytes) == expected;
#endif
}

}  // namespace bigdir
