#pragma once

#include "base/unique_fd.h"
#include "ops/bulk/member.h"
#include "ops/bulk/query.h"

namespace bigdir::ops {

// What the sink gets of the files that a walk has loaded or removed.
enum class Sent : uint8_t { kAll, kHeaders, kNothing };

// As `walk`, for the entry `name` of the directory `parent`, by system calls of which many are in
// flight. It enters no other filesystem. Only this thread calls `sink` and `problems`.
Status walk_host_tree(UniqueFd parent, const std::string& name, const Query& query, Sent sent,
                      MemberSink& sink, Problems& problems);

}  // namespace bigdir::ops
