#include "fs/volume/diff.h"

#include "base/text.h"
#include "client/cli/job.h"
#include "client/cli/json.h"
#include "client/cli/live_volume.h"
#include "client/cli/mount_options.h"
#include "client/cli/names.h"
#include "fs/source/volumes.h"

namespace bigdir::cli {
namespace {

// A path starts with a slash, so one in quotes cannot be mistaken for another.
Status print_path(Job& job, std::string_view path, std::string_view ending) {
  if (path.find_first_of("\t\n") == std::string_view::npos) return job.print_name(path, ending);
  return job.print_bytes(shell_quoted(path).append(ending));
}

Status print_change(Job& job, const PathChange& change, bool json) {
  const char sign = static_cast<char>(change.kind);
  const bool is_rename = change.kind == PathChange::Kind::kRenamed;
  if (json) {
    JsonObject object{{"change", std::string_view(&sign, 1)},
                      {"type", type_word(change.type)},
                      {"path", change.path}};
    if (is_rename) object.push_back({"new_path", change.new_path});
    return job.print_bytes(json_line(std::move(object)));
  }
  TRY(job.print_bytes(std::string{sign, '\t'}));
  TRY(print_path(job, change.path, is_rename ? "\t" : "\n"));
  return is_rename ? print_path(job, change.new_path, "\n") : Status();
}

// Two snapshots need no server. But one that holds them cannot move their blocks meanwhile.
Result<std::unique_ptr<Backend>> open_to_compare(const LiveVolume& volume,
                                                 const SourceOptions& options,
                                                 bool only_snapshots) {
  if (volume.mount || !only_snapshots) {
    Result<std::unique_ptr<Backend>> held = open_for_reading(volume, options);
    if (held.ok() || !only_snapshots) return held;
  }
  return open_backend(volume.source, options, OpenMode::kSnapshot);
}

}  // namespace

Status diff_verb(Invocation& call) {
  std::string name;
  std::string from;
  std::optional<std::string> to;
  bool json = false;
  TRY(call.parse(
      {.parameters = {{"VOLUME", &name, kLiveVolumeHelp},
                      {"FROM", &from, "A snapshot"},
                      {"TO", &to, "Another, or else the present"},
                      {"--json", &json, "Print one JSON object a line"},
                      call.volume_options()},
       .notes = "Each line has + (added), - (removed), M (modified) or R (renamed), a tab and a\n"
                "path. R has the new path after another tab. The time depends on the changes.",
       .example = "bigdir diff mnt before-upgrade"}));
  if (from.empty() || to == "") return call.usage_error("a snapshot's name cannot be empty");
  return Job::run(call, PlaceUse::kRead, [&](Job& job) -> Status {
    const LiveVolume volume = TRY(find_volume(name));
    const SourceOptions options = TRY(parse_mount_options(volume.source, call.option_lists)).source;
    const std::unique_ptr<Backend> backend = TRY(open_to_compare(volume, options, to.has_value()));
    return diff_volume(*backend, from, to.value_or(""), TRY(volume_options(volume.source, options)),
                       Environment::system(),
                       [&](const PathChange& change) { return print_change(job, change, json); });
  });
}

}  // namespace bigdir::cli
