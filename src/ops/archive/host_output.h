#pragma once

#include <functional>

#include "ops/archive/archive.h"
#include "ops/archive/host_io.h"
#include "ops/bulk/query.h"

namespace bigdir::ops {

// Writes one walk to a directory, an archive or a device of the host.
struct HostOutput {
  std::string name;      // Of the destination, for messages.
  std::string top_name;  // Of what is walked.
  Problems& problems;
  // An archive that lacks something never replaces an older one.
  std::function<bool()> has_problems;
  // Sends the walk to the sink.
  std::function<Status(Wanted, MemberSink&)> copy;

  // An archive if it is named like one, or a device. `volume_file` is never replaced.
  Status to_path(const std::string& path, HostId volume_file) const;
  Status to_archive(int fd, ArchiveFormat format, bool* has_padded_file = nullptr) const;
};

}  // namespace bigdir::ops
