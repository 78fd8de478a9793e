#include "client/cli/job.h"

namespace bigdir::cli {

Status rm_verb(Invocation& call) {
  std::vector<std::string> places;
  bool is_recursive = false;
  bool ignores_missing = false;
  TRY(call.parse(
      {.parameters = {{"PLACE", &places, kPlaceHelp},
                      {"-r,-R,--recursive", &is_recursive, "Remove directories too"},
                      {"-f,--force", &ignores_missing, "Do not mind what is not there"},
                      call.volume_options()},
       .notes =
           "A tree goes whole or not at all, in a time that does not depend on how many\n"
           "files it holds. A mount frees the space in the background. In a VOLUME that is\n"
           "not mounted, the next mount or 'bigdir compact' does. In a mounted directory, files\n"
           "go one by one, from many directories at once.",
       .example = "bigdir rm -r data.bigdir:/images/old"}));
  bool leaves_space = false;
  const auto remove = [&](Job& job, OpenPlace& open) -> Status {
    const Result<Freed> freed =
        open.place->remove(is_recursive ? Reach::kTree : Reach::kOne, Interruption::check, job);
    if (freed.code() == ENOENT && ignores_missing) return {};
    if (freed.code() == EISDIR) return Error(EISDIR, "it is a directory, which takes -r");
    leaves_space |= TRY(freed) == Freed::kLater && !open.is_mounted();
    return {};
  };
  return Job::run(call, PlaceUse::kChange, [&](Job& job) -> Status {
    TRY(job.for_each(places, LastLink::kName, [&](const std::string& /*text*/, OpenPlace& open) {
      return remove(job, open);
    }));
    TRY(job.places().close());
    if (leaves_space) job.warn("removed; the next mount or 'bigdir compact' frees the space");
    return {};
  });
}

}  // namespace bigdir::cli
