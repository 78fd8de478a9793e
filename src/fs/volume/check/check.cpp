#include "fs/volume/check/check.h"

#include "fs/volume/check/checks.h"
#include "fs/volume/check/recovered_volume.h"

namespace bigdir {
namespace check {
namespace {

void add_notes(Backend& backend, const Superblock& superblock, Report& report) {
  if (!superblock.closed_cleanly) {
    report.notes.emplace_back("it was not closed cleanly, which needs no repair");
  }
  Stats stats;
  backend.report(stats);
  if (stats["backend.damaged_roots"] > 0) {
    report.notes.emplace_back(
        "a spare copy of its superblock is damaged, or was being written in a crash; mounting "
        "renews it");
  }
}

}  // namespace
}  // namespace check

Result<Report> check_volume(Backend& stored, const Progress& progress) {
  using namespace check;
  WatchedBackend backend(stored);
  RecoveredVolume volume(backend);
  const Recovered recovered = TRY(volume.recover());
  const std::vector<Snapshot> snapshots = recovered.usage_table.list_snapshots();
  Report report{.snapshots = count_shown(snapshots)};
  add_notes(backend, recovered.superblock, report);

  View present = volume.present();
  ProgressMeter meter(progress, present.counters()[kInodeCount]);

  const auto check_view = [&](View& view, View* sound) {
    Findings findings(report, view);
    check_space(view, recovered.usage_table_is_whole ? &recovered.usage_table : nullptr, findings,
                meter);
    const FileCounts counts = check_files(view, sound, findings, meter);
    findings.name_paths();
    return counts;
  };
  for (const std::string& loss : recovered.losses) Findings(report, present).add(loss);
  const FileCounts counts = check_view(present, nullptr);
  report.directories = counts.directories;
  report.files = counts.files;
  report.data_bytes = counts.data_bytes;

  Findings findings(report, present);
  check_usage_nodes(backend, recovered.superblock.checkpoint.usage_table, findings);

  // A snapshot was once the present state, so its records are gone through only to name what is
  // lost.
  const auto has_lost_nothing = [&] { return report.problem_count == report.mendable_count; };
  const bool are_sound =
      has_lost_nothing() &&
      check_snapshot_blocks(present, recovered.usage_table, findings, meter).ok();
  // Newest first, since each shares most with the one after it.
  for (size_t i = are_sound ? 0 : snapshots.size(); i-- > 0;) {
    View view = volume.of(snapshots[i]);
    View newer = i + 1 < snapshots.size() ? volume.of(snapshots[i + 1]) : present;
    check_view(view, has_lost_nothing() ? &newer : nullptr);
  }
  TRY(backend.failure());
  return report;
}

}  // namespace bigdir
