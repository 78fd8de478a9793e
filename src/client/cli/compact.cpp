#include <fmt/core.h>

#include "base/size.h"
#include "base/text.h"
#include "client/cli/job.h"
#include "client/cli/live_volume.h"
#include "client/cli/mount_options.h"
#include "fs/source/administration.h"
#include "server/control/client.h"

namespace bigdir::cli {
namespace {

Status compact_in_server(const MountEntry& mount, CompactProgress on_progress) {
  const ControlClient client = TRY(ControlClient::connect(mount));
  TRY(client.start({"compact"}));
  for (std::string data; TRY(client.socket().receive(data));) {
    const Words words = TRY(decode_words(data));
    TRY(on_progress(parse_number<uint64_t>(words.front()).value_or(0),
                    parse_number<uint64_t>(words.back()).value_or(0)));
  }
  return {};
}

}  // namespace

Status compact_verb(Invocation& call) {
  std::string name;
  TRY(call.parse({.parameters = {{"VOLUME", &name, kLiveVolumeHelp}, call.volume_options()},
                  .notes =
                      "Frees removed trees, and packs what is left. It works in place and can be\n"
                      "stopped at any time. A mount does most of this by itself.",
                  .example = "bigdir compact data.bigdir"}));
  return Job::run(call, PlaceUse::kChange, [&](Job& job) -> Status {
    const LiveVolume volume = TRY(find_volume(name));
    const Source& source = volume.source;
    const SourceOptions options = TRY(parse_mount_options(source, call.option_lists)).source;
    const auto summarize = [&]() -> Result<VolumeSummary> {
      return summarize_volume(source, TRY(open_for_reading(volume)));
    };
    const VolumeSummary before = TRY(summarize());
    // The total is not known in advance, so the times left are upper bounds.
    const auto show = [&](uint64_t freed_files, uint64_t moved_bytes) {
      const ops::Tally done{freed_files, moved_bytes};
      const ops::Tally total = moved_bytes == 0 ? ops::Tally{.files = before.inodes}
                                                : ops::Tally{freed_files, before.stored_bytes};
      job.progress().show(done, fraction_of(done, total));
      return Interruption::check();
    };
    TRY(volume.mount ? with_name(name, compact_in_server(*volume.mount, show))
                     : compact_volume(source, options, show));
    return job.print(fmt::format("{}: {}, was {}\n", one_line(name),
                                 format_size(TRY(summarize()).stored_bytes),
                                 format_size(before.stored_bytes)));
  });
}

}  // namespace bigdir::cli
