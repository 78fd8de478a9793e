#include "client/cli/job.h"
#include "client/cli/mount_stats.h"
#include "fs/posix/store.h"

namespace bigdir::cli {
namespace {

bool has_disk_cache(const OpenPlace& open) {
  Stats stats;
  if (open.store != nullptr) {
    open.store->report(stats);
  } else if (const Result<MountedPath> mounted = find_mount(open.mounted_at);
             mounted.ok() && mounted->mount.option("default_permissions")) {
    if (Result<Stats> fetched = fetch_stats(mounted->mount); fetched.ok()) stats = fetched.take();
  }
  return stats.contains("disk_cache.hits");
}

}  // namespace

Status warm_verb(Invocation& call) {
  std::vector<std::string> places;
  bool wants_contents = false;
  TRY(call.parse(
      {.parameters = {{"PLACE", &places, kPlaceHelp},
                      {"--contents", &wants_contents, "Fetch contents and extended attributes too"},
                      call.volume_options()},
       .notes =
           "Fetches names, attributes and the targets of links, with many requests in flight.\n"
           "A mounted directory keeps them for stale=, as far as memory= allows.\n"
           "A volume's disk cache (-o cache=DIR) always gets the contents too.",
       .example = "bigdir warm fast/project --contents"}));
  return Job::run(call, PlaceUse::kWarm, [&](Job& job) -> Status {
    ops::Tally tally;
    return job.for_each(places, LastLink::kFollow, [&](const std::string&, OpenPlace& open) {
      const bool reads_contents = wants_contents || has_disk_cache(open);
      CallbackSink sink([&](const ops::Member& member) {
        ++tally.files;
        if (reads_contents && S_ISREG(member.attr.mode)) tally.bytes += member.attr.size;
        if (job.progress().is_visible()) job.progress().show(tally, std::nullopt);
        const bool has_index = open.store != nullptr && member.attr.is_directory();
        return has_index ? open.store->fetch_name_index(member.attr.ino) : Status();
      });
      return open.place->walk(
          {.wanted = reads_contents ? ops::Wanted::kContents : ops::Wanted::kTargets}, sink, job);
    });
  });
}

}  // namespace bigdir::cli
