#include <fmt/core.h>

#include "base/size.h"
#include "client/cli/interruption.h"
#include "client/cli/job.h"
#include "client/cli/mount_options.h"
#include "client/cli/verbs.h"
#include "client/cli/volume_summary.h"
#include "engine/engine.h"
#include "fs/posix/posix.h"
#include "fs/source/volumes.h"

namespace bigdir::cli {
namespace {

// How much there is to do is learnt only by doing it, so the times left are upper bounds.
Status free_and_pack(Filesystem& fs, Engine& engine, const VolumeSummary& before,
                     Progress& progress) {
  ops::Tally done;
  TRY(fs.bulk()->reclaim([&](uint64_t files) {
    done.files = files;
    progress.show(done, fraction_of(done, {.files = before.inodes}));
    return Interruption::check();
  }));
  const Status packed = engine.compact([&](uint64_t moved_bytes) {
    done.bytes = moved_bytes;
    progress.show(done, fraction_of(done, {done.files, before.stored_bytes}));
    return Interruption::check().ok();
  });
  return packed.is(Error::kInterrupted) ? Interruption::check() : packed;
}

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
    const VolumeSummary before = TRY(VolumeSummary::of(source));
    std::unique_ptr<Volume> volume = TRY(open_source_volume(source, options));
    Engine& engine = volume->engine();
    const auto fs = TRY(open_posix(std::move(volume), {}, Environment::system()));
    const Status compacted = free_and_pack(*fs, engine, before, job.progress());
    TRY(fs->close());
    if (!compacted.ok()) return compacted.error().within(volume_);
    return job.print(fmt::format("{}: {}, was {}\n", one_line(volume_),
                                 format_size(TRY(VolumeSummary::of(source)).stored_bytes),
                                 format_size(before.stored_bytes)));
  }

  std::string volume_;
  std::vector<std::string> options_;
};

}  // namespace

std::unique_ptr<Verb> compact_verb() { return std::make_unique<CompactVerb>(); }

}  // namespace bigdir::cli
