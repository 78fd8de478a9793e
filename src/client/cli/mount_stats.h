#pragma once

#include <chrono>

#include "base/mount_table.h"
#include "base/stats.h"

// What `stats` and `status` learn from the server of a mount.
namespace bigdir::cli {

bool is_mounted_read_only(const MountEntry& mount);
Result<Stats> fetch_stats(const MountEntry& mount,
                          std::chrono::seconds timeout = std::chrono::seconds(30));

// "failed", "outage", "damaged" or "ok": the worst that applies.
std::string_view health_of(const Stats& stats);
// Whether a figure counts up from the mount, rather than tell a present amount.
bool is_counter(std::string_view name);
// For each counter that has risen, by how much a second, rounded up.
Stats rates_between(const Stats& before, const Stats& after, double seconds);

}  // namespace bigdir::cli
