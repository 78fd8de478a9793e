#pragma once

#include "base/mount_table.h"
#include "base/stats.h"

namespace bigdir::cli {

// Prometheus's text exposition format, in its base units. Each sample has the label `mountpoint`.
std::string format_prometheus(const Stats& stats, const MountEntry& mount);

}  // namespace bigdir::cli
