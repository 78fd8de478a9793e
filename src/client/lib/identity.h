#pragma once

#include <optional>

#include "base/unique_fd.h"
#include "fs/filesystem.h"

// What the kernel would apply to this process's changes, if it saw them.

namespace bigdir {

// Who makes new files. Any thread may call, in the process that made it.
class Identity {
 public:
  // Without `fixed_umask`, each call looks up that of the process.
  explicit Identity(std::optional<uint32_t> fixed_umask);
  Caller now() const;

 private:
  std::optional<uint32_t> read_umask() const;

  const UniqueFd status_;
  uint32_t first_umask_ = 0;
};

// Any change to a file's contents removes this attribute.
inline constexpr std::string_view kCapabilityXattr = "security.capability";

// The mode that is left of a file once this process has changed its contents.
uint32_t mode_after_write(const Attr& attr);

// Takes from a file what a change to its contents would: set-id bits and capabilities.
Status drop_privileges(Filesystem& fs, Ino file);

}  // namespace bigdir
