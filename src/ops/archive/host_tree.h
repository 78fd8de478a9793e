#pragma once

#include <vector>

#include "base/unique_fd.h"
#include "ops/archive/archive.h"
#include "ops/archive/host_io.h"

// Trees in directories of the host. Neither function follows a symbolic link below the top.
namespace bigdir::ops {

// Streams the open directory `top`, with many requests in flight. Each directory comes before its
// entries, and the order is otherwise arbitrary. The sink and `problems` are called by one thread
// at a time. `excluded` holds the destination, which must not be read.
Status read_host_tree(UniqueFd top, std::vector<HostId> excluded, MemberSink& sink,
                      Problems& problems);

// Writes the members of a walk into the directory `path`, creating it if needed. Files of the same
// names are replaced, but never `excluded`. A top that is not a directory is named `top_name`.
Result<std::unique_ptr<TreeWriter>> host_tree_writer(const std::string& path, std::string top_name,
                                                     HostId excluded, Problems& problems);

}  // namespace bigdir::ops
