#include <fmt/core.h>

#include "client/cli/interruption.h"
#include "client/cli/live_volume.h"
#include "client/cli/mount_options.h"
#include "client/cli/names.h"
#include "client/cli/verb.h"
#include "fs/source/clones.h"

namespace bigdir::cli {
namespace {

Status print_merge_report(const Console& console, const std::string& clone,
                          const MergeReport& report) {
  for (const std::string& path : report.conflicts) console.print(shell_quoted(path) + "\n");
  if (const uint64_t more = report.conflict_count - report.conflicts.size(); more > 0)
    console.complain(fmt::format("and {} more conflicts", more));
  if (report.was_applied_before) console.complain(clone + ": it had been merged already");
  if (report.is_kept)
    console.complain(clone + ": it has snapshots or clones, so it stays until it is released");
  if (report.is_applied) return {};
  return Error(EEXIST, fmt::format("{}: not merged: {}; --prefer clone or --prefer volume decides",
                                   clone, describe_conflicts(report)));
}

}  // namespace

Status merge_verb(Invocation& call) {
  std::string clone;
  std::string name;
  std::optional<std::string> prefer;
  MergeOptions how;
  TRY(call.parse(
      {.parameters = {{"CLONE", &clone, "A clone that is not mounted for writing"},
                      {"VOLUME", &name, "Its parent, or where that is mounted"},
                      {"--prefer", &prefer, "Who wins a conflict: clone or volume", "SIDE"},
                      {"--delete", &how.deletes_clone, "Delete the clone once it is merged"},
                      call.volume_options()},
       .notes = "Applies all of the clone's changes, or none. It lists the paths that both sides\n"
                "have changed, and fails unless --prefer decides them. Any number of merges may\n"
                "run at once, and VOLUME may be mounted anywhere. One that is stopped can be run\n"
                "again. A merged clone can no longer be used.",
       .example = "bigdir merge s3://bucket/job-17 s3://bucket/data"}));
  if (prefer && prefer != "clone" && prefer != "volume")
    return call.usage_error("--prefer takes clone or volume");
  if (prefer) how.prefer = prefer == "clone" ? Prefer::kClone : Prefer::kVolume;
  const Source volume = TRY(find_volume(name)).source;
  const SourceOptions options = TRY(parse_mount_options(volume, call.option_lists)).source;
  const Source from = TRY(find_volume(clone)).source;
  const Interruption interruption;
  const Result<MergeReport> report = merge_clone(from, volume, options, how);
  if (report.ok()) return print_merge_report(call.console, clone, *report);
  const std::optional<int> code = Interruption::exit_code(report.error());
  return code ? call.exit(*code) : report.error();
}

}  // namespace bigdir::cli
