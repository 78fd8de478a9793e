#include "client/cli/job.h"

namespace bigdir::cli {

Status warm_verb(Invocation& call) {
  std::vector<std::string> places;
  bool reads_contents = false;
  TRY(call.parse(
      {.parameters = {{"PLACE", &places, kPlaceHelp},
                      {"--contents", &reads_contents, "Fetch contents and extended attributes too"},
                      call.volume_options()},
       .notes =
           "Fetches names, attributes and the targets of links, with many requests in flight.\n"
           "A mounted directory keeps them for stale=, as far as memory= allows.",
       .example = "bigdir warm fast/project --contents"}));
  const ops::Query query{.wanted = reads_contents ? ops::Wanted::kContents : ops::Wanted::kTargets};
  return Job::run(call, PlaceUse::kWarm, [&](Job& job) -> Status {
    ops::Tally tally;
    CallbackSink sink([&](const ops::Member& member) {
      ++tally.files;
      if (reads_contents && S_ISREG(member.attr.mode)) tally.bytes += member.attr.size;
      if (job.progress().is_visible()) job.progress().show(tally, std::nullopt);
      return Status();
    });
    return job.for_each(places, LastLink::kFollow, [&](const std::string&, OpenPlace& open) {
      return open.place->walk(query, sink, job);
    });
  });
}

}  // namespace bigdir::cli
