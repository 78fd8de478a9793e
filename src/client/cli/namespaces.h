#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"

namespace bigdir::cli {

enum class Namespaces : uint8_t { kMount, kMountAndUser };

// Moves this process, which must have one thread, to a new mount namespace. The host's mounts
// propagate into it, and none out. Without CAP_SYS_ADMIN it also enters a user namespace, in which
// it has the same ids as before, and that one capability more.
Result<Namespaces> enter_mount_namespace();

// Afterwards, other processes of this user may look into our /proc/PID.
Status drop_capabilities();

// Looks for other programs in our mount namespace. Forks of this one do not count.
class NamespaceWatch {
 public:
  NamespaceWatch();

  bool has_others();

 private:
  bool is_other(const std::string& process) const;

  const std::string namespace_;
  const std::string command_line_;
  std::string last_found_;  // Its directory in /proc.
};

}  // namespace bigdir::cli
