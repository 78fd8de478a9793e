#include "client/cli/mount_stats.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "server/control/client.h"

namespace bigdir::cli {
namespace {

constexpr std::string_view kCounterEndings[] = {
    ".buckets_read",    ".calls",    ".cleaned_bytes",  ".connections",  ".count",
    ".damaged_blocks",  ".deletes",  ".evictions",      ".freed_files",  ".gets",
    ".lists",           ".lookups",  ".made",           ".merges",       ".moves",
    ".paused_us",       ".posted",   ".prune_requests", ".puts",         ".read_bytes",
    ".reads",           ".requests", ".retries",        ".run_searches", ".runs_stored",
    ".scanned_entries", ".stalls",   ".syncs",          ".timeouts",     ".used",
    ".written_bytes",   "hits",      "misses"};

uint64_t figure_or_zero(const Stats& stats, const std::string& name) {
  const auto found = stats.find(name);
  return found == stats.end() ? 0 : found->second;
}

}  // namespace

bool is_mounted_read_only(const MountEntry& mount) {
  return mount.option("ro") || std::ranges::count(split(mount.flags, ','), "ro") > 0;
}

Result<Stats> fetch_stats(const MountEntry& mount, std::chrono::seconds timeout) {
  const ControlClient server = TRY(ControlClient::connect(mount, timeout));
  TRY(server.start({"stats"}));
  if (!server.socket().ready(timeout)) return ControlClient::no_answer();
  Stats stats;
  for (std::string data; TRY(server.socket().receive(data));) {
    const Words words = TRY(decode_words(data));
    if (words.size() >= 2) stats[words[0]] = parse_number<uint64_t>(words[1]).value_or(0);
  }
  // The server does not know the flags of a remount, or of a bind mount.
  stats["health.read_only"] |= is_mounted_read_only(mount) ? 1 : 0;
  return stats;
}

std::string_view health_of(const Stats& stats) {
  for (const char* trouble : {"failed", "outage", "damaged"}) {
    if (figure_or_zero(stats, std::string("health.") + trouble) != 0) return trouble;
  }
  return "ok";
}

bool is_counter(std::string_view name) {
  return name.starts_with("bypass.fallbacks") || name.starts_with("listing.") ||
         std::ranges::any_of(kCounterEndings, [&](auto ending) { return name.ends_with(ending); });
}

Stats rates_between(const Stats& before, const Stats& after, double seconds) {
  Stats rates;
  for (const auto& [name, value] : after) {
    const uint64_t earlier = figure_or_zero(before, name);
    if (!is_counter(name) || value <= earlier) continue;
    rates[name] = static_cast<uint64_t>(std::ceil(static_cast<double>(value - earlier) / seconds));
  }
  return rates;
}

}  // namespace bigdir::cli
