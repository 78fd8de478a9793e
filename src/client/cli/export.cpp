#include "client/cli/job.h"
#include "client/cli/transfer.h"
#include "ops/archive/host_output.h"
#include "ops/bulk/relay.h"

namespace bigdir::cli {
namespace {

using ops::Wanted;

// Copies a place to a directory, an archive or a device of the host.
class Exporter {
 public:
  Exporter(Job& job, const std::string& place, const std::string& destination,
           const OpenPlace& from, const ops::Exclusions& excluded)
      : job_(job), place_(place), destination_(destination), from_(from), excluded_(excluded) {}

  Status run() {
    job_.set_subject(place_);
    TRY(with_name(place_, stat_place(*from_.place)));
    ops::HostOutput output{.name = output_name_,
                           .top_name = from_.top_name,
                           .problems = job_,
                           .has_problems = [&] { return job_.has_failed(); },
                           .copy = std::bind_front(&Exporter::copy, this)};
    if (destination_ == "-") {
      if (job_.prints_to_terminal())
        return Error(EINVAL, "an archive is not written to a terminal");
      return output.to_archive(::fileno(job_.console().out), {});
    }
    TRY(with_name(destination_, check_destination()));
    return output.to_path(destination_, from_.volume_file);
  }

 private:
  Status check_destination() const {
    if (!from_.is_mounted()) return {};
    std::error_code error;
    const std::string inner =
        weakly_canonical(std::filesystem::absolute(destination_, error), error);
    const std::string outer = weakly_canonical(from_.mounted_at, error);
    if (!(inner + '/').starts_with(outer + '/')) return {};
    return Error(EINVAL, "it lies within what is to be exported");
  }

  Status copy(Wanted wanted, ops::MemberSink& writer) const {
    // An export has nothing to commit, so Ctrl-C needs no grace period.
    const InterruptScope at_once(Interruption::check);
    return ops::relay(
        [&](ops::MemberSink& sink) {
          return send_place(job_, place_, *from_.place, {.wanted = wanted, .excluded = excluded_},
                            sink);
        },
        [&](std::string_view batch) -> Status {
          TRY(Interruption::check());
          return with_name(output_name_, replay(batch, writer, job_));
        });
  }

  Job& job_;
  const std::string& place_;
  const std::string& destination_;
  const OpenPlace& from_;
  const ops::Exclusions& excluded_;
  const std::string output_name_ = destination_ == "-" ? "standard output" : destination_;
};

}  // namespace

Status export_verb(Invocation& call) {
  Transfer transfer;
  std::string& place = transfer.source;
  std::string& destination = transfer.destination;
  TRY(call.parse(
      {.parameters = {{"PLACE", &place, kPlaceHelp},
                      {"DEST", &destination,
                       "A directory, an archive, VOLUME:/path, or - for a tar on standard output"},
                      exclude_option(transfer.rules.excluded),
                      call.volume_options()},
       .notes = "DEST is an archive if it ends in .tar, .tar.gz, .tgz, .tar.bz2, .tar.xz,\n"
                ".tar.zst, .zip or .cpio. Members are named relative to PLACE.",
       .example = "bigdir export data.bigdir:/images images.tar.zst"}));
  if (const std::optional<VolumePath> volume = VolumePath::parse(destination)) {
    if (ops::ArchiveFormat::named(volume->path)) {
      return Error(EINVAL, destination + ": an archive cannot be written into a VOLUME");
    }
    return copy_between_places(call, transfer);
  }
  return Job::run(call, PlaceUse::kRead, [&](Job& job) -> Status {
    const OpenPlace from = TRY(job.places().open(place, LastLink::kFollow));
    return Exporter(job, place, destination, from, transfer.rules.excluded).run();
  });
}

}  // namespace bigdir::cli
