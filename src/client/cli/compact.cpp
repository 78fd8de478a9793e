#include <fmt/core.h>

#include "base/size.h"
#include "client/cli/interruption.h"
#include "client/cli/job.h"
#include "client/cli/mount_options.h"
#include "client/cli/verbs.h"
#include "fs/source/administration.h"

namespace bigdir::cli {
namespace {

class CompactVerb final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "compact",
            .summary = "Give back all the space that a volume no longer needs",
            .parameters = {{"VOLUME", &volume_, "A volume that is not mounted"},
                           volume_options_parameter(options_)},
            .notes =
                "Frees removed trees, and packs what is left. It works in place and can be\n"
                "stopped at any time. A mount does most of this by itself.",
            .example = "bigdir compact data.bigdir"};
  }

  Result<int> run(const Console& console) override {
    return Job::run(console, PlaceUse::kChange, {}, [&](Job& job) { return work(job); });
  }

 private:
  Status work(Job& job) {
    const Source source = TRY(existing_volume(volume_));
    const SourceOptions options = TRY(parse_mount_options(source, options_)).source;
    const VolumeSummary before = TRY(summarize_volume(source));
    // How much there is to do is learnt only by doing it, so the times left are upper bounds.
    TRY(compact_volume(source, options, [&](uint64_t freed_files, uint64_t moved_bytes) {
      const ops::Tally done{freed_files, moved_bytes};
      const ops::Tally total = moved_bytes == 0 ? ops::Tally{.files = before.inodes}
                                                : ops::Tally{freed_files, before.stored_bytes};
      job.progress().show(done, fraction_of(done, total));
      return Interruption::check();
    }));
    return job.print(fmt::format("{}: {}, was {}\n", one_line(volume_),
                                 format_size(TRY(summarize_volume(source)).stored_bytes),
                                 format_size(before.stored_bytes)));
  }

  std::string volume_;
  std::vector<std::string> options_;
};

}  // namespace

std::unique_ptr<Verb> compact_verb() { return std::make_unique<CompactVerb>(); }

}  // namespace bigdir::cli
