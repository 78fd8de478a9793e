#include "client/cli/interruption.h"
#include "client/cli/live_volume.h"
#include "client/cli/mount_options.h"
#include "client/cli/verb.h"
#include "fs/source/clones.h"

namespace bigdir::cli {

Status clone_verb(Invocation& call) {
  std::string name;
  std::string clone;
  std::optional<std::string> snapshot;
  bool releases = false;
  TRY(call.parse(
      {.parameters = {{"VOLUME", &name, kLiveVolumeHelp},
                      {"NEW", &clone, "The file to make, or s3://BUCKET/PREFIX"},
                      {"--snapshot", &snapshot, "Start from this, and not from the present",
                       "NAME"},
                      {"--release", &releases,
                       "Give up the clone NEW, or the one with that ID, and delete it"},
                      call.volume_options()},
       .notes =
           "NEW is a writable volume at once, at any size. It shares the blocks of VOLUME,\n"
           "which keeps them until NEW is merged or released. VOLUME may be mounted anywhere.\n"
           "'bigdir info' lists clones, and 'bigdir copy' makes one independent.",
       .example = "bigdir clone s3://bucket/data s3://bucket/job-17"}));
  if (snapshot == "") return call.usage_error("a snapshot's name cannot be empty");
  if (snapshot && releases) return call.usage_error("--release takes no --snapshot");
  const Source volume = TRY(find_volume(name)).source;
  SourceOptions options = TRY(parse_mount_options(volume, call.option_lists)).source;
  if (snapshot) options.snapshot = *snapshot;
  const Interruption interruption;
  const Status done = releases ? release_clone(volume, clone, options)
                               : clone_volume(volume, TRY(parse_source(clone)), options);
  const std::optional<int> code = Interruption::exit_code(done);
  return code ? call.exit(*code) : done;
}

}  // namespace bigdir::cli
