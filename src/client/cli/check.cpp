#include <fmt/core.h>

#include "base/text.h"
#include "client/cli/live_volume.h"
#include "client/cli/report_format.h"
#include "client/cli/verb.h"
#include "engine/copy.h"
#include "fs/source/administration.h"
#include "server/control/client.h"

namespace bigdir::cli {
namespace {

Result<uint64_t> repair_live_volume(const LiveVolume& volume) {
  if (!volume.mount) return repair_volume(volume.source);
  uint64_t mended = 0;
  const auto take = [&](std::span<const std::string> words) {
    mended = parse_number<uint64_t>(words.front()).value_or(0);
  };
  TRY(with_name(volume.mount->mountpoint, ControlClient::call_once(*volume.mount, {"mend"}, take)));
  return mended;
}

// A repair is a change, after which a backup cannot be updated. So that must be known to need one.
Result<bool> may_need_no_repair(const LiveVolume& volume) {
  const std::unique_ptr<Backend> stored = TRY(open_for_reading(volume));
  const Superblock superblock = TRY(decode_superblock(TRY(stored->read_superblock())));
  return is_unchanged_copy(superblock) &&
         (volume.source.in_bucket() || !superblock.checkpoint.has_single_nodes);
}

Result<Report> check_named_volume(const std::string& name, bool repairs, const Console& console) {
  const LiveVolume volume = TRY(find_volume(name));
  const auto check = [&]() -> Result<Report> {
    Progress progress(console);
    return check_volume(*TRY(open_for_reading(volume)),
                        std::bind_front(show_inode_progress, &progress));
  };
  if (const Result<bool> spares = repairs ? may_need_no_repair(volume) : false;
      spares.ok() && *spares) {
    if (Result<Report> first = check(); first.ok() && first->problem_count == 0) return first;
  }
  // Damage that keeps a writer out is for the check to describe.
  const Result<uint64_t> mended = repairs ? repair_live_volume(volume) : 0;
  if (!mended.ok() && !mended.is(Error::kDamage)) return mended.error();
  Report report = TRY(check());
  if (!mended.ok()) {
    report.notes.push_back("it could not be repaired: " + mended.error().message());
  } else if (*mended > 0) {
    report.notes.push_back(fmt::format("nodes that were given a second good copy: {}", *mended));
  }
  return report;
}

}  // namespace

Status check_verb(Invocation& call) {
  std::string volume;
  bool repair = false;
  bool json = false;
  TRY(call.parse(
      {.parameters = {{"VOLUME", &volume, kLiveVolumeHelp},
                      {"--repair", &repair, "First mend what has a second copy"},
                      {"--json", &json, "Print one JSON object"}},
       .notes = "Reads everything, snapshots too, and names the paths that damage affects. It\n"
                "removes nothing. Exits as fsck does: 0 if the volume is sound, 4 if it is\n"
                "damaged, 8 if it could not be checked, and 16 for bad usage.",
       .example = "bigdir check data.bigdir"}));
  Result<Report> report = check_named_volume(volume, repair, call.console);
  // A damaged superblock prevents the check, but is reported like any other damage.
  if (report.is(Error::kDamage)) {
    report = Report{.problem_count = 1, .problems = {{.message = report.error().message()}}};
  }
  return call.exit(print_report(call.console, TRY(std::move(report)), volume, json));
}

}  // namespace bigdir::cli
