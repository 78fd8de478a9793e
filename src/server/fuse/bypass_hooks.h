#pragma once

#include <sys/types.h>

#include <optional>
#include <string_view>

#include "base/result.h"
#include "fs/types.h"

namespace bigdir::fuse {

// What the FUSE adapter tells and asks the server of the bypass. Any thread may call.
class BypassHooks {
 public:
  // An ioctl on a directory. ENOTTY if it is not for the bypass.
  virtual Status control(pid_t thread, uint32_t command, std::string_view argument) = 0;

  // Whether any client is connected, so that things may change that the kernel has not locked.
  virtual bool is_active() const = 0;
  // Before a directory's attributes are read for a reply that the kernel may keep.
  virtual void note_directory_read(Ino dir) = 0;
  // The kernel is about to get its first pages of a file, which a mapping could make dirty.
  virtual void note_first_pages() = 0;

  // For fsync. Fails, once, if a write to this file has failed after its call had returned.
  virtual Status take_write_failure(Ino ino) = 0;

  // A lookup or a create that may be part of a handover. If so, the result has a lookup count.
  virtual std::optional<Result<Attr>> hand_over(Ino dir, std::string_view name, bool creates) = 0;
  // For the directories that `hand_over` makes up.
  virtual std::optional<Attr> made_up_attr(Ino ino) const = 0;

 protected:
  ~BypassHooks() = default;
};

}  // namespace bigdir::fuse
