#pragma once

#include <limits>
#include <memory>

#include "base/environment.h"
#include "fs/local_filesystem.h"
#include "fs/posix/store.h"

namespace bigdir {

struct PosixOptions {
  // Extended attributes and ACLs. They stay on for a store that holds any, or follows a writer who
  // may add some: without its ACL, a file is open to users whom that keeps out.
  bool xattrs = true;

  // If not, quotas only count, and still keep names from crossing them.
  bool enforces_quotas = true;

  // For the root of a new store.
  uint32_t root_uid = 0;
  uint32_t root_gid = 0;
  uint32_t root_mode = 0755;

  // Links to one inode, which for a directory bounds its subdirectories. Tests lower it.
  uint32_t max_links = std::numeric_limits<int32_t>::max();
};

// The rules of POSIX over `store`. Gives a new store its root, and reclaims the orphans that a
// crash left in a writable one. `environment` must outlive the result.
Result<std::unique_ptr<LocalFilesystem>> open_posix(std::unique_ptr<Store> store,
                                                    const PosixOptions& options,
                                                    Environment& environment);

// Has `wrapper` run in place of `close`, which it must call. It is destroyed before `fs`, which is
// from `open_posix`, so it may own a thread that uses that.
using CloseWrapper = std::function<Status(absl::FunctionRef<Status()> close)>;
void wrap_close(LocalFilesystem& fs, CloseWrapper wrapper);

}  // namespace bigdir
