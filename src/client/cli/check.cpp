#include "client/cli/report_format.h"
#include "client/cli/verb.h"
#include "fs/source/volumes.h"

namespace bigdir::cli {
namespace {

Result<Report> check_named_volume(const std::string& volume, const Console& console) {
  const auto backend = TRY(open_backend(TRY(parse_source(volume)), {}, OpenMode::kRead));
  Progress progress(console);
  return check_volume(*backend, std::bind_front(show_inode_progress, &progress));
}

}  // namespace

Status check_verb(Invocation& call) {
  std::string volume;
  bool json = false;
  TRY(call.parse(
      {.parameters = {{"VOLUME", &volume, "A volume that is not mounted for writing"},
                      {"--json", &json, "Print one JSON object"}},
       .notes = "Reads everything, snapshots too, and changes nothing. It names the paths that\n"
                "damage affects. Exits as fsck does: 0 if the volume is sound, 4 if it is\n"
                "damaged, 8 if it could not be checked, and 16 for bad usage.",
       .example = "bigdir check data.bigdir"}));
  Result<Report> report = check_named_volume(volume, call.console);
  // A damaged superblock prevents the check, but is reported like any other damage.
  if (report.is(Error::kDamage)) {
    report = Report{.problem_count = 1, .problems = {{.message = report.error().message()}}};
  }
  return call.exit(print_report(call.console, TRY(std::move(report)), volume, json));
}

}  // namespace bigdir::cli
