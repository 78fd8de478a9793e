#include "client/cli/interruption.h"
#include "client/cli/live_volume.h"
#include "client/cli/verb.h"
#include "fs/source/administration.h"

namespace bigdir::cli {

Status copy_verb(Invocation& call) {
  std::string from;
  std::string to;
  TRY(call.parse(
      {.parameters = {{"FROM", &from,
                       "A volume: a file, s3://BUCKET/PREFIX, or where one is mounted"},
                      {"TO", &to, "Where to make the copy"}},
       .notes = "Copies segments, not files, so the time depends on bytes alone. Snapshots come\n"
                "along. An existing volume is never overwritten, and TO is a volume only once\n"
                "the copy is complete.",
       .example = "bigdir copy data.bigdir s3://bucket/datasets"}));
  const Interruption interruption;
  const std::unique_ptr<Backend> source = TRY(open_for_reading(TRY(find_volume(from))));
  const Source destination = TRY(parse_source(to));
  const Status copied = copy_volume(*source, destination);
  if (copied.is(Error::kDamage)) {
    return Error(EIO, copied.error().message() +
                          "; no copy was made: 'bigdir check' names the "
                          "files, and 'bigdir salvage' copies the rest");
  }
  const std::optional<int> code = Interruption::exit_code(copied);
  return code ? call.exit(*code) : copied;
}

}  // namespace bigdir::cli
