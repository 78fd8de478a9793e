#include "base/hash.h"

#include <xxhash.h>

// Where the library has it, this chooses the widest vector instructions that the processor has.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#undef XXH3_64bits_withSeed  // Names are too short to gain.
#endif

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
