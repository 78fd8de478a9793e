#include "ops/archive/format_limits.h"

#include <fmt/core.h>

#include <algorithm>

#include "ops/bulk/acl_rules.h"

namespace bigdir::ops {

bool fit_member(Member& member, Container container, Problems& problems) {
  const auto lose = [&](std::string_view what) {
    constexpr const char* kNames[] = {"tar", "zip", "cpio"};
    problems.report(member.path, Error(ENOTSUP, fmt::format("a {} archive cannot hold {}",
                                                            kNames[raw(container)], what)));
  };
  Attr& attr = member.attr;
  if (container == Container::kPax) {
    // libarchive cannot write the sign of "-0.5".
    if (attr.mtime.seconds == -1 && attr.mtime.nanoseconds != 0) {
      lose("a fraction of the last second of 1969");
    }
    return true;
  }
  if (container == Container::kZip && member.path.size() >= UINT16_MAX) {
    lose("so long a path");
    return false;
  }
  if (const int64_t held = std::clamp<int64_t>(attr.mtime.seconds, 0, UINT32_MAX);
      held != attr.mtime.seconds) {
    lose(held == 0 ? "a time before 1970" : "a time after 2106");
    attr.mtime.seconds = held;
  }
  attr.atime = attr.mtime;
  if (!member.xattrs.empty()) {
    lose("extended attributes or ACLs, such as " + member.xattrs[0].name);
    attr.mode = mode_without_acl(attr.mode, std::exchange(member.xattrs, {}));
  }
  member.extents.reset();
  return true;
}

}  // namespace bigdir::ops
