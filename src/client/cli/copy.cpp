#include "client/cli/interruption.h"
#include "client/cli/live_volume.h"
#include "client/cli/verb.h"
#include "fs/source/administration.h"

namespace bigdir::cli {

Status copy_verb(Invocation& call) {
  std::string from;
  std::string to;
  bool updates = false;
  TRY(call.parse(
      {.parameters =
           {{"FROM", &from, "A volume: a file, s3://BUCKET/PREFIX, or where one is mounted"},
            {"TO", &to, "Where to make the copy"},
            {"-u,--update", &updates, "If TO is an earlier copy, send only what has changed"}},
       .notes = "Copies segments, not files, so the time depends on bytes alone. Snapshots come\n"
                "along. TO is a volume only once the copy is complete, and an update that is\n"
                "stopped leaves it as it was. No other volume is ever overwritten.",
       .example = "bigdir copy data.bigdir s3://bucket/datasets"}));
  const Interruption interruption;
  const std::unique_ptr<Backend> source = TRY(open_for_reading(TRY(find_volume(from))));
  const Source destination = TRY(parse_source(to));
  const Status copied =
      updates ? update_copy(*source, destination) : copy_volume(*source, destination);
  if (copied.is(Error::kDamage)) {
    return Error(EIO, copied.error().message() +
                          "; no copy was made: 'bigdir check' names the "
                          "files, and 'bigdir salvage' copies the rest");
  }
  const std::optional<int> code = Interruption::exit_code(copied);
  return code ? call.exit(*code) : copied;
}

}  // namespace bigdir::cli
