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
  std::optional<std::vector<Extent>> extents;
  bool is_unchanged = false;  // The destination has it, so it is not loaded.

  // These read the entry `name` of an open directory. Call `stat` first.
  Status stat(int dir, const std::string& name);
  Status load_target(int dir, const std::string& name);
  // The target, the extended attributes and the contents.
  Status load(int dir, const std::string& name);
  // After `load`, for a sink that must know of holes before the contents.
  void find_extents();

  // Without contents or extended attributes.
  Member header() const { return {.path = path, .attr = attr, .target = target}; }
  // Sends `member`, which is its header, and the rest unless that is a hard link. An error in
  // reading it goes to `problems`.
  Status send(Member member, MemberSink& sink, Problems& problems) const;
};

struct HostEntry {
  std::string name;
  Attr attr;  // The inode number, and the type unless the listing leaves it out.
};

// The next entries of an open directory, without "." and "..". None only at its end.
Result<std::vector<HostEntry>> next_host_entries(int dir);
// Follows no symbolic link.
Result<UniqueFd> open_host_directory(int dir, const std::string& name);

}  // namespace bigdir::ops
