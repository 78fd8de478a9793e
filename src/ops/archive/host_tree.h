#pragma once

#include <functional>
#include <vector>

#include "base/unique_fd.h"
#include "ops/archive/archive.h"
#include "ops/archive/host_io.h"
#include "ops/bulk/pattern.h"

// Trees in directories of the host. Neither function follows a symbolic link below the top.
namespace bigdir::ops {

// What `read_host_tree` leaves out.
struct HostFilter {
  std::vector<HostId> destination;  // It must not be read.
  Exclusions excluded;
  // If set, as Import::find_unchanged. Any thread may call it.
  std::function<Result<std::vector<bool>>(std::span<const Member>)> find_unchanged;
};

// Streams the open directory `top`, with many requests in flight. Each directory comes before its
// entries, and the order is otherwise arbitrary. The sink and `problems` are called by one thread
// at a time.
Status read_host_tree(UniqueFd top, const HostFilter& filter, MemberSink& sink, Problems& problems);

// Writes the members of a walk into the directory `path`, creating it if needed. Files of the same
// names are replaced, but never `excluded`. A top that is not a directory is named `top_name`.
Result<std::unique_ptr<TreeWriter>> host_tree_writer(const std::string& path, std::string top_name,
                                                     HostId excluded, Problems& problems);

}  // namespace bigdir::ops
