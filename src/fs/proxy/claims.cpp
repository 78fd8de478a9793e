#include "fs/proxy/claims.h"

#include <algorithm>

namespace bigdir::proxy {
namespace {

bool disturbs(const Claims::Path& path, std::string_view other) {
  return path.changes && other.starts_with(path.text) &&
         (other.size() == path.text.size() || other[path.text.size()] == '/');
}

bool must_follow(const Claims::Claim& earlier, const Claims::Claim& later) {
  if (earlier.revoked) return false;
  if (earlier.unattended && earlier.file != kNoIno && earlier.file == later.file) return true;
  for (const Claims::Path& a : earlier.paths) {
    for (const Claims::Path& b : later.paths) {
      if (disturbs(a, b.text) || disturbs(b, a.text)) return true;
    }
  }
  return false;
}

}  // namespace

bool Claims::may_start(Ticket ticket) const {
  return std::none_of(claims_.begin(), std::list<Claim>::const_iterator(ticket),
                      [&](const Claim& earlier) { return must_follow(earlier, *ticket); });
}

bool Claims::is_changing(std::string_view path) const {
  for (const Claim& claim : claims_) {
    for (const Path& claimed : claim.paths) {
      if (!claim.revoked && disturbs(claimed, path)) return true;
    }
  }
  return false;
}

void Claims::revoke_unattended() {
  for (Claim& claim : claims_) claim.revoked |= claim.unattended;
}

}  // namespace bigdir::proxy
