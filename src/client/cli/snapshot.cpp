#include <absl/time/time.h>
#include <fmt/core.h>

#include <deque>

#include "base/text.h"
#include "client/cli/json.h"
#include "client/cli/live_volume.h"
#include "client/cli/verb.h"
#include "fs/source/administration.h"
#include "server/control/client.h"
#include "server/mountpoint.h"

namespace bigdir::cli {
namespace {

using SnapshotList = std::vector<SnapshotInfo>;

Result<SnapshotList> snapshots_of(const Source& source) {
  if (source.kind != SourceKind::kDirectory) return list_snapshots(source);
  SnapshotList list;
  const auto add = [&](std::span<const std::string> words) {
    if (words.size() >= 2)
      list.push_back({words[0], {parse_number<int64_t>(words[1]).value_or(0)}});
  };
  const MountEntry mount = TRY(server::find_bigdir_mount(source.name)).mount;
  TRY(with_name(source.name, ControlClient::call_once(mount, {"snapshot", "list"}, add)));
  return list;
}

std::string format_snapshots(const SnapshotList& list, bool json) {
  std::string text;
  JsonArray array;
  std::deque<std::string> times;  // `array` points into these.
  for (const auto& [name, created] : list) {
    const std::string& time = times.emplace_back(absl::FormatTime(
        "%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(created.seconds), absl::UTCTimeZone()));
    text += fmt::format("{}\t{}\n", name, time);
    array.emplace_back(JsonObject{{"name", name}, {"created", time}});
  }
  return json ? json_indented(std::move(array)) : text;
}

}  // namespace

Status snapshot_verb(Invocation& call) {
  std::string action;
  std::string volume;
  std::optional<std::string> name;
  bool json = false;
  TRY(call.parse(
      {.parameters = {{"ACTION", &action, "create, delete or list"},
                      {"VOLUME", &volume, "A volume, or where it is mounted"},
                      {"NAME", &name, "The snapshot to create or delete"},
                      {"--json", &json, "List them as JSON"}},
       .notes = "A snapshot keeps the volume as it is now, and takes space only as the volume\n"
                "changes. 'bigdir mount -o snapshot=NAME' shows one, even beside the writer.",
       .example = "bigdir snapshot create mnt before-upgrade"}));
  if (action == "list") {
    if (name) return call.usage_error("list takes no NAME");
    call.console.print(format_snapshots(TRY(snapshots_of(TRY(parse_source(volume)))), json));
    return {};
  }
  if (action != "create" && action != "delete") {
    return call.usage_error(fmt::format("unknown action '{}'", action));
  }
  if (!name) return call.usage_error("NAME is required");
  if (json) return call.usage_error("--json is only for list");

  const Source source = TRY(parse_source(volume));
  if (const std::optional<std::string> mountpoint = mountpoint_of(source)) {
    const MountEntry mount = TRY(server::find_bigdir_mount(*mountpoint)).mount;
    return with_name(*mountpoint, ControlClient::call_once(mount, {"snapshot", action, *name}));
  }
  return change_snapshots(source, [&](Snapshots& snapshots) {
    return action == "create" ? snapshots.create(*name) : snapshots.remove(*name);
  });
}

}  // namespace bigdir::cli
