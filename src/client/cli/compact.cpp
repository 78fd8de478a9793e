#include <fmt/core.h>

#include "base/size.h"
#include "client/cli/job.h"
#include "client/cli/mount_options.h"
#include "fs/source/administration.h"

namespace bigdir::cli {

Status compact_verb(Invocation& call) {
  std::string volume;
  TRY(call.parse(
      {.parameters = {{"VOLUME", &volume, "A volume that is not mounted"}, call.volume_options()},
       .notes = "Frees removed trees, and packs what is left. It works in place and can be\n"
                "stopped at any time. A mount does most of this by itself.",
       .example = "bigdir compact data.bigdir"}));
  return Job::run(call, PlaceUse::kChange, [&](Job& job) -> Status {
    const Source source = TRY(existing_volume(volume));
    const SourceOptions options = TRY(parse_mount_options(source, call.option_lists)).source;
    const VolumeSummary before = TRY(summarize_volume(source));
    // The total is not known in advance, so the times left are upper bounds.
    TRY(compact_volume(source, options, [&](uint64_t freed_files, uint64_t moved_bytes) {
      const ops::Tally done{freed_files, moved_bytes};
      const ops::Tally total = moved_bytes == 0 ? ops::Tally{.files = before.inodes}
                                                : ops::Tally{freed_files, before.stored_bytes};
      job.progress().show(done, fraction_of(done, total));
      return Interruption::check();
    }));
    return job.print(fmt::format("{}: {}, was {}\n", one_line(volume),
                                 format_size(TRY(summarize_volume(source)).stored_bytes),
                                 format_size(before.stored_bytes)));
  });
}

}  // namespace bigdir::cli
