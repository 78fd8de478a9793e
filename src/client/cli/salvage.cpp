#include "client/cli/interruption.h"
#include "client/cli/report_format.h"
#include "client/cli/verb.h"
#include "fs/source/administration.h"

namespace bigdir::cli {
namespace {

Result<Report> salvage_into(Backend& backend, const Source& target, const Console& console) {
  const std::unique_ptr<Filesystem> fs =
      TRY(open_source(target, {.xattrs = true, .cipher = backend.cipher()})).fs;
  Progress progress(console);
  Result<Report> report =
      salvage_volume(backend, *fs, std::bind_front(show_inode_progress, &progress));
  const Status closed = fs->close();
  return closed.ok() || !report.ok() ? std::move(report) : closed.error();
}

}  // namespace

Status salvage_verb(Invocation& call) {
  std::string volume;
  std::string new_volume;
  bool json = false;
  TRY(call.parse(
      {.parameters = {{"VOLUME", &volume, "The damaged volume, which is only read"},
                      {"NEW", &new_volume, "The volume to make"},
                      {"--json", &json, "Print one JSON object"}},
       .notes = "Lists what was lost. Lost bytes read as zeros, and files that have lost their\n"
                "names go in /lost+found. Snapshots are not copied. Exits with 0 if nothing was\n"
                "lost, 4 if something was, 8 if the copy failed, and 16 for bad usage.",
       .example = "bigdir salvage data.bigdir rescued.bigdir"}));
  const Interruption interruption;
  const auto backend = TRY(open_for_salvage(TRY(parse_source(volume))));
  const Source target = TRY(parse_source(new_volume));
  TRY(create_source(target, {.cipher = backend->cipher()}));
  Result<Report> report = salvage_into(*backend, target, call.console);
  // A partial copy could be mistaken for all that can be saved.
  if (!report.ok()) remove_source(target);
  return call.exit(print_report(call.console, TRY(std::move(report)), new_volume, json));
}

}  // namespace bigdir::cli
