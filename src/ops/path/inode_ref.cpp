#include "ops/path/inode_ref.h"

#include "base/interrupt.h"

namespace bigdir {

Status write_fully(Filesystem& fs, const Caller& caller, Ino file, uint64_t& offset,
                   std::string_view& bytes) {
  // A transaction holds the store's lock, and is admitted to memory as a whole.
  constexpr size_t kBytesPerTransaction = 256 * kKiB;
  while (!bytes.empty()) {
    const size_t written =
        TRY(fs.write(caller, file, offset, bytes.substr(0, kBytesPerTransaction)));
    bytes.remove_prefix(written);
    offset += written;
    if (!bytes.empty()) TRY(check_interrupt());
  }
  return {};
}

}  // namespace bigdir
