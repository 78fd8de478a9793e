#include <absl/time/time.h>
#include <fmt/core.h>

#include <deque>
#include <filesystem>

#include "base/text.h"
#include "client/cli/json.h"
#include "client/cli/live_mount.h"
#include "client/cli/verbs.h"
#include "fs/source/administration.h"
#include "server/mountpoint.h"

namespace bigdir::cli {
namespace {

using SnapshotList = std::vector<SnapshotInfo>;

// Where a server must do the work: `source` itself, or the writable mount of that file.
std::optional<std::string> mountpoint_of(const Source& source) {
  if (source.kind == SourceKind::kDirectory) return source.name;
  const Result<std::vector<MountEntry>> table = read_mount_table();
  // An s3:// address in the table may be that of another service.
  if (source.kind != SourceKind::kVolume || source.in_bucket() || !table.ok()) return {};
  for (const MountEntry& mount : *table) {
    std::error_code ignored;
    if (mount.type == server::kMountType && mount.option("rw") && mount.source.starts_with('/') &&
        std::filesystem::equivalent(mount.source, source.location, ignored) &&
        !server::is_dead(mount.mountpoint)) {
      return mount.mountpoint;
    }
  }
  return {};
}

Result<SnapshotList> snapshots_of(const Source& source) {
  if (source.kind != SourceKind::kDirectory) return list_snapshots(source);
  SnapshotList list;
  TRY(TRY(LiveMount::find(source.name))
          .call({"snapshot", "list"}, [&](std::span<const std::string> words) {
            if (words.size() < 2) return;
            list.push_back({words[0], {parse_number<int64_t>(words[1]).value_or(0)}});
          }));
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

class SnapshotVerb final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "snapshot",
            .summary = "Create, delete or list the snapshots of a volume",
            .parameters = {{"ACTION", &action_, "create, delete or list"},
                           {"VOLUME", &volume_, "A volume, or where it is mounted"},
                           {"NAME", &name_, "The snapshot to create or delete"},
                           {"--json", &json_, "List them as JSON"}},
            .notes =
                "A snapshot keeps the volume as it is now, and takes space only as the volume\n"
                "changes. 'bigdir mount -o snapshot=NAME' shows one, even beside the writer.",
            .example = "bigdir snapshot create mnt before-upgrade"};
  }

  Result<int> run(const Console& console) override {
    if (const std::string mistake = usage_mistake(); !mistake.empty()) {
      console.complain(mistake + "; see 'bigdir snapshot --help'");
      return kExitUsage;
    }
    const Source source = TRY(parse_source(volume_));
    if (action_ == "list") {
      console.print(format_snapshots(TRY(snapshots_of(source)), json_));
    } else if (const std::optional<std::string> mountpoint = mountpoint_of(source)) {
      TRY(TRY(LiveMount::find(*mountpoint))
              .call({"snapshot", action_, *name_}, [](std::span<const std::string>) {}));
    } else {
      TRY(change_snapshots(source, [&](Snapshots& snapshots) {
        return action_ == "create" ? snapshots.create(*name_) : snapshots.remove(*name_);
      }));
    }
    return kExitSuccess;
  }

 private:
  std::string usage_mistake() const {
    if (action_ == "list") return name_ ? "list takes no NAME" : "";
    if (action_ != "create" && action_ != "delete") {
      return fmt::format("unknown action '{}'", action_);
    }
    return !name_ ? "NAME is required" : json_ ? "--json is only for list" : "";
  }

  std::string action_;
  std::string volume_;
  std::optional<std::string> name_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Verb> snapshot_verb() { return std::make_unique<SnapshotVerb>(); }

}  // namespace bigdir::cli
