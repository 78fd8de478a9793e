#include "ops/path/hold.h"

#include "base/interrupt.h"

namespace bigdir {

Status write_onward(Filesystem& fs, Ino file, uint64_t& offset, std::string_view& bytes) {
  // A step holds the store's lock, and is admitted to memory as a whole.
  constexpr size_t kBytesPerStep = 256 * kKiB;
  while (!bytes.empty()) {
    const size_t written = TRY(fs.write(file, offset, bytes.substr(0, kBytesPerStep)));
    bytes.remove_prefix(written);
    offset += written;
    if (!bytes.empty()) TRY(check_interrupt());
  }
  return {};
}

}  // namespace bigdir
