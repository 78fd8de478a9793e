#pragma once

#include <optional>

#include "base/unique_fd.h"
#include "fs/filesystem.h"

// Whoever can open a volume can change its bytes, so the library checks no permissions. It does
// apply what the kernel would to this process's changes: the umask, and the loss of set-id bits.

namespace bigdir {

// Any thread may call, in the process that made it.
class ThisProcess {
 public:
  // Without `fixed_umask`, each call looks up that of the process.
  explicit ThisProcess(std::optional<uint32_t> fixed_umask);
  // For making files. It takes no lookup counts.
  Caller caller() const;

 private:
  std::optional<uint32_t> read_umask() const;

  const UniqueFd status_;
  uint32_t first_umask_ = 0;
};

// A file's mode after this process has written to it.
uint32_t mode_after_write(const Attr& attr);

// Clears the set-id bits and capabilities that a write would clear.
Status drop_privileges(Filesystem& fs, Ino file);
Status drop_capabilities(Filesystem& fs, Ino file);

}  // namespace bigdir
