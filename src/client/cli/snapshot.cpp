#include <absl/time/time.h>
#include <fmt/core.h>

#include <deque>

#include "base/size.h"
#include "base/text.h"
#include "client/cli/interruption.h"
#include "client/cli/json.h"
#include "client/cli/live_volume.h"
#include "client/cli/verb.h"
#include "fs/source/administration.h"
#include "server/control/client.h"
#include "server/mountpoint.h"

namespace bigdir::cli {
namespace {

using SnapshotList = std::vector<SnapshotInfo>;

// Those of a live mount, through its server.
class MountedSnapshots final : public Snapshots {
 public:
  explicit MountedSnapshots(MountEntry mount) : mount_(std::move(mount)) {}

  Status create(const std::string& name) override {
    return ControlClient::call_once(mount_, {"snapshot", "create", name});
  }
  Status remove(const std::string& name) override {
    return ControlClient::call_once(mount_, {"snapshot", "delete", name});
  }
  Result<SnapshotList> list() override { return ask("list"); }
  Result<SnapshotList> measure() override { return ask("measure"); }

 private:
  Result<SnapshotList> ask(const char* question) const {
    SnapshotList answer;
    const auto add = [&](std::span<const std::string> words) {
      if (words.size() < 3) return;
      answer.push_back({words[0],
                        {parse_number<int64_t>(words[1]).value_or(0)},
                        parse_number<uint64_t>(words[2])});
    };
    TRY(ControlClient::call_once(mount_, {"snapshot", question}, add));
    return answer;
  }

  const MountEntry mount_;
};

Status with_snapshots(const Source& source, absl::FunctionRef<Status(Snapshots&)> use) {
  const std::optional<std::string> mountpoint = mountpoint_of(source);
  if (!mountpoint) return change_snapshots(source, use);
  MountedSnapshots snapshots(TRY(server::find_bigdir_mount(*mountpoint)).mount);
  return with_name(*mountpoint, use(snapshots));
}

Result<SnapshotList> snapshots_of(const Source& source) {
  if (!mountpoint_of(source)) return measure_snapshots(source);
  SnapshotList list;
  const Status asked = with_snapshots(source, [&](Snapshots& snapshots) -> Status {
    list = TRY(snapshots.measure());
    return {};
  });
  if (asked.ok()) return list;
  // Whoever may not use the server may still be able to read the file.
  return source.kind == SourceKind::kDirectory ? asked.error() : measure_snapshots(source);
}

std::string format_snapshots(const SnapshotList& list, bool json) {
  std::string text;
  JsonArray array;
  std::deque<std::string> times;  // `array` points into these.
  for (const auto& [name, created, bytes] : list) {
    const std::string& time = times.emplace_back(absl::FormatTime(
        "%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(created.seconds), absl::UTCTimeZone()));
    text += fmt::format("{}\t{}\t{}\n", name, time, bytes ? format_size(*bytes) : "-");
    array.emplace_back(JsonObject{
        {"name", name}, {"created", time}, {"exclusive_bytes", bytes ? Json(*bytes) : Json()}});
  }
  return json ? json_indented(std::move(array)) : text;
}

Status prune_snapshots(Snapshots& snapshots, uint64_t keep, const Console& console) {
  const SnapshotList list = TRY(snapshots.list());
  for (size_t i = 0; list.size() - i > keep; ++i) {
    TRY(snapshots.remove(list[i].name));
    console.print(list[i].name + "\n");
  }
  return {};
}

Status roll_back_to(Invocation& call, const Source& source, const std::string& name,
                    const std::string& path) {
  if (const std::optional<std::string> mountpoint = mountpoint_of(source)) {
    const std::string volume = TRY(server::find_bigdir_mount(*mountpoint)).mount.source;
    return Error(EBUSY, "a rollback needs the volume to itself; unmount it, and name " + volume)
        .within(*mountpoint);
  }
  const Interruption interruption;
  const Status done = roll_back(source, {}, name, path);
  const std::optional<int> code = Interruption::exit_code(done);
  return code ? call.exit(*code) : done;
}

}  // namespace

Status snapshot_verb(Invocation& call) {
  std::string action;
  std::string volume;
  std::optional<std::string> name;
  std::optional<std::string> path;
  std::optional<std::string> keep;
  bool json = false;
  TRY(call.parse(
      {.parameters = {{"ACTION", &action, "create, delete, list, prune or rollback"},
                      {"VOLUME", &volume, kLiveVolumeHelp},
                      {"NAME", &name, "The snapshot to create, delete or roll back to"},
                      {"PATH", &path, "The only part of the volume to roll back"},
                      {"--keep", &keep, "How many of the newest are not pruned", "N"},
                      {"--json", &json, "List them as JSON"}},
       .notes = "A snapshot keeps the volume as it is now, and takes space only as the volume\n"
                "changes. 'bigdir mount -o snapshot=NAME' shows one, even beside the writer.\n"
                "A rollback discards the later changes at once, and keeps all snapshots.",
       .example = "bigdir snapshot create mnt before-upgrade"}));
  const bool needs_name = action == "create" || action == "delete" || action == "rollback";
  if (!needs_name && action != "list" && action != "prune") {
    return call.usage_error(fmt::format("unknown action '{}'", action));
  }
  if (needs_name && !name) return call.usage_error("NAME is required");
  if (!needs_name && name) return call.usage_error(action + " takes no NAME");
  if (path && action != "rollback") return call.usage_error("PATH is only for rollback");
  if (path == "") return call.usage_error("PATH is empty");
  if (json && action != "list") return call.usage_error("--json is only for list");
  if (keep && action != "prune") return call.usage_error("--keep is only for prune");
  const std::optional<uint64_t> kept = parse_number<uint64_t>(keep.value_or(""));
  if (action == "prune" && !kept)
    return call.usage_error("prune needs --keep, with a whole number");

  const Source source = TRY(parse_source(volume));
  if (action == "list") {
    call.console.print(format_snapshots(TRY(snapshots_of(source)), json));
    return {};
  }
  if (action == "rollback") return roll_back_to(call, source, *name, path.value_or(""));
  return with_snapshots(source, [&](Snapshots& snapshots) {
    if (kept) return prune_snapshots(snapshots, *kept, call.console);
    return action == "create" ? snapshots.create(*name) : snapshots.remove(*name);
  });
}

}  // namespace bigdir::cli
