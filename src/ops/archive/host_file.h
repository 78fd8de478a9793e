#pragma once

#include <vector>

#include "base/unique_fd.h"
#include "ops/archive/host_io.h"
#include "ops/bulk/member.h"

namespace bigdir::ops {

// A host file's metadata, with either its contents or a descriptor to stream them from.
struct HostMember {
  std::string path;
  HostId id;
  Attr attr;
  std::string target;
  std::vector<Xattr> xattrs;
  std::string contents;
  UniqueFd to_stream;

  // Reads the entry `name` of an open directory.
  Status load(int dir, const std::string& name);
  // An error in reading it goes to `problems`.
  Status send(std::string_view link_to, MemberSink& sink, Problems& problems) const;
};

}  // namespace bigdir::ops
