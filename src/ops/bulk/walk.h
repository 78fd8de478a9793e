#pragma once

#include "ops/bulk/member.h"
#include "ops/bulk/query.h"

namespace bigdir::ops {

// Streams the tree at `top`, which exists, depth first and in listing order. It follows no symbolic
// link, and shows only what the caller of `paths` may see. Memory grows only with the depth and,
// for Wanted::kHardLinks, with the files that have unvisited links.
Status walk(const Paths& paths, const Located& top, const Query& query, MemberSink& sink,
            Problems& problems);

}  // namespace bigdir::ops
