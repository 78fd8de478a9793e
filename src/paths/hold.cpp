#include "paths/hold.h"

namespace bigdir {

Status write_fully(Filesystem& fs, Ino file, uint64_t offset, std::string_view bytes) {
  // A step holds the store's lock, and is admitted to memory as a whole.
  constexpr size_t kBytesPerStep = 256 * kKiB;
  while (!bytes.empty()) {
    const size_t written = TRY(fs.write(file, offset, bytes.substr(0, kBytesPerStep)));
    bytes.remove_prefix(written);
    offset += written;
  }
  return {};
}

}  // namespace bigdir
