#include <fmt/core.h>

#include "client/cli/json.h"
#include "client/cli/mount_stats.h"
#include "client/cli/verb.h"
#include "server/mountpoint.h"

namespace bigdir::cli {
namespace {

struct MountStatus {
  MountEntry mount;
  std::string_view health;
  bool is_read_only = false;

  bool is_trouble() const { return health != "ok" && health != "unknown"; }
};

MountStatus status_of(const MountEntry& mount) {
  const Result<Stats> stats = fetch_stats(mount, std::chrono::seconds(5));
  if (stats.ok()) return {mount, health_of(*stats), stats->at("health.read_only") != 0};
  // It may be another user's, or its server may be out of reach.
  std::string_view health = "unknown";
  if (stats.is(Error::kTimedOut)) health = "unresponsive";
  if (stats.code() == ECONNREFUSED && server::is_dead(mount.mountpoint)) health = "dead";
  return {mount, health, is_mounted_read_only(mount)};
}

Result<std::vector<MountEntry>> chosen_mounts(const std::optional<std::string>& path) {
  if (path) return std::vector{TRY(server::find_bigdir_mount(*path)).mount};
  std::vector<MountEntry> mounts = TRY(read_mount_table());
  std::erase_if(mounts, [](const MountEntry& mount) { return mount.type != server::kMountType; });
  return mounts;
}

std::string format_status_table(const std::vector<MountStatus>& all) {
  std::vector<std::array<std::string, 4>> rows{{"MOUNTPOINT", "SOURCE", "MODE", "HEALTH"}};
  for (const auto& [mount, health, is_read_only] : all) {
    rows.push_back({one_line(mount.mountpoint), one_line(mount.source), is_read_only ? "ro" : "rw",
                    std::string(health)});
  }
  std::array<size_t, 2> widths{};
  for (const auto& row : rows) {
    widths = {std::max(widths[0], row[0].size()), std::max(widths[1], row[1].size())};
  }
  std::string text;
  for (const auto& row : rows) {
    text += fmt::format("{:{}}  {:{}}  {:4}  {}\n", row[0], widths[0], row[1], widths[1], row[2],
                        row[3]);
  }
  return text;
}

}  // namespace

Status status_verb(Invocation& call) {
  std::optional<std::string> path;
  bool json = false;
  TRY(call.parse(
      {.parameters = {{"MOUNTPOINT", &path, "Only this mount"},
                      {"--json", &json, "Print one JSON object a line"}},
       .notes = "The health is ok, damaged, outage, failed, unresponsive or dead. Any but the\n"
                "first makes the exit code 1. That of another user's mount is unknown.",
       .example = "bigdir status --json",
       .opens_volumes = false}));
  const std::vector<MountEntry> mounts = TRY(chosen_mounts(path));
  std::vector<MountStatus> all(mounts.size());
  std::ranges::transform(mounts, all.begin(), status_of);
  if (json) {
    for (const auto& [mount, health, is_read_only] : all) {
      call.console.print(json_line(JsonObject{{"mountpoint", mount.mountpoint},
                                              {"source", mount.source},
                                              {"read_only", is_read_only},
                                              {"health", health}}));
    }
  } else if (!all.empty()) {
    call.console.print(format_status_table(all));
  }
  return std::ranges::any_of(all, &MountStatus::is_trouble) ? call.exit(kExitFailure) : Status();
}

}  // namespace bigdir::cli
