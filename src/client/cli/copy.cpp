#include "client/cli/interruption.h"
#include "client/cli/verbs.h"
#include "fs/source/administration.h"

namespace bigdir::cli {
namespace {

class Copy final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "copy",
            .summary = "Copy a whole volume, between files and buckets",
            .parameters = {{"FROM", &from_, "A volume: a file, or s3://BUCKET/PREFIX"},
                           {"TO", &to_, "Where to make the copy"}},
            .notes =
                "Copies segments, not files, so the time depends on bytes alone. Snapshots come\n"
                "along. An existing volume is never overwritten, and TO is a volume only once\n"
                "the copy is complete.",
            .example = "bigdir copy data.bigdir s3://bucket/datasets"};
  }

  Result<int> run(const Console& /*console*/) override {
    const Interruption interruption;
    const Source source = TRY(parse_source(from_));
    const Source destination = TRY(parse_source(to_));
    const Status copied = copy_volume(source, destination);
    if (copied.is(Error::kDamage)) {
      return Error(EIO, copied.error().message() +
                            "; no copy was made: 'bigdir check' names the "
                            "files, and 'bigdir salvage' copies the rest");
    }
    if (const std::optional<int> code = Interruption::exit_code(copied)) return *code;
    TRY(copied);
    return kExitSuccess;
  }

 private:
  std::string from_;
  std::string to_;
};

}  // namespace

std::unique_ptr<Verb> copy_verb() { return std::make_unique<Copy>(); }

}  // namespace bigdir::cli
