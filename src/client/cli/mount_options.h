#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fs/source/source.h"
#include "server/fuse/options.h"
#include "server/remount.h"

namespace bigdir::cli {

struct MountOptions {
  SourceOptions source;
  fuse::Options fuse;
  // The longest that it serves after SIGTERM. Slurm and Kubernetes kill after 30 seconds.
  Duration linger = std::chrono::seconds(25);
  // It ends sooner, once it has been unused for this long.
  Duration quiet = std::chrono::seconds(5);
};

std::vector<std::string> split_option_lists(const std::vector<std::string>& lists);

// Reads the comma-separated lists that follow -o. Of two options that conflict, the later wins.
Result<MountOptions> parse_mount_options(const Source& source,
                                         const std::vector<std::string>& lists);

// The same lists, if they ask for a remount.
std::optional<server::Remount> parse_remount(const std::vector<std::string>& lists);

}  // namespace bigdir::cli
