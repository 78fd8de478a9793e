#include "fs/proxy/path_locks.h"

#include <algorithm>

namespace bigdir::proxy {
namespace {

bool excludes(const PathLocks::Path& path, std::string_view other) {
  return path.exclusive && other.starts_with(path.text) &&
         (other.size() == path.text.size() || other[path.text.size()] == '/');
}

bool conflicts(const PathLocks::LockSet& earlier, const PathLocks::LockSet& later) {
  if (earlier.revoked) return false;
  if (earlier.detached && earlier.file != kNoIno && earlier.file == later.file) return true;
  for (const PathLocks::Path& a : earlier.paths) {
    for (const PathLocks::Path& b : later.paths) {
      if (excludes(a, b.text) || excludes(b, a.text)) return true;
    }
  }
  return false;
}

}  // namespace

bool PathLocks::is_granted(Ticket ticket) const {
  return std::none_of(sets_.begin(), std::list<LockSet>::const_iterator(ticket),
                      [&](const LockSet& earlier) { return conflicts(earlier, *ticket); });
}

bool PathLocks::is_locked_exclusive(std::string_view path) const {
  for (const LockSet& locks : sets_) {
    for (const Path& locked : locks.paths) {
      if (!locks.revoked && excludes(locked, path)) return true;
    }
  }
  return false;
}

void PathLocks::revoke_detached() {
  for (LockSet& locks : sets_) locks.revoked |= locks.detached;
}

}  // namespace bigdir::proxy
