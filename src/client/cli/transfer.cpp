#include "client/cli/transfer.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "client/cli/mount_options.h"
#include "ops/bulk/relay.h"

namespace bigdir::cli {
namespace {

// Names the top if it is not a directory, so that it is created inside the destination.
class TopNamer final : public ops::MemberSink {
 public:
  TopNamer(ops::MemberSink& next, std::string_view name) : next_(next), name_(name) {}

  Status add(const ops::Member& member) override {
    if (!member.path.empty() || member.attr.is_directory()) return next_.add(member);
    ops::Member file = member;
    file.path = name_;
    return next_.add(file);
  }
  Status write(uint64_t offset, std::string_view bytes) override {
    return next_.write(offset, bytes);
  }
  Status end_contents(std::optional<uint64_t> size) override { return next_.end_contents(size); }
  Status poll() override { return next_.poll(); }

 private:
  ops::MemberSink& next_;
  const std::string_view name_;
};

bool is_same_volume(const std::optional<VolumePath>& a, const std::optional<VolumePath>& b) {
  std::error_code ignored;
  return a && b &&
         (a->volume == b->volume || std::filesystem::equivalent(a->volume, b->volume, ignored));
}

}  // namespace

uint32_t current_umask() {
  const mode_t mask = ::umask(0);
  ::umask(mask);
  return mask;
}

Result<PlaceStat> stat_place(ops::Place& place) {
  PlaceStat top;
  CallbackSink sink([&](const ops::Member& member) -> Status {
    top = {member.attr, member.entries};
    return {};
  });
  ops::NoProblems none;
  TRY(place.walk({.wanted = ops::Wanted::kAttributes, .max_depth = 0}, sink, none));
  return top;
}

Status send_place(Job& job, const std::string& name, ops::Place& place, ops::Wanted wanted,
                  ops::MemberSink& sink) {
  ops::Tally whole;
  if (job.progress().is_visible()) {
    ops::NoProblems ignored;
    CallbackSink counter([&](const ops::Member& member) -> Status {
      ++whole.files;
      whole.bytes += std::min(member.attr.size, member.attr.blocks * 512);
      return {};
    });
    TRY(with_name(name, place.walk({.wanted = ops::Wanted::kAttributes}, counter, ignored)));
  }
  ProgressSink counted(sink, job.progress(),
                       [&](const ops::Tally& done) { return fraction_of(done, whole); });
  return with_name(name, place.walk({.wanted = wanted}, counted, job));
}

Status PlaceImport::begin() {
  if (import_ != nullptr) return {};
  import_ = TRY(with_name(name_, place_.begin_import(umask_, job_)));
  return {};
}

Status PlaceImport::run(absl::FunctionRef<Status(ops::MemberSink&)> produce) {
  Status outcome = ops::relay(produce, [&](std::string_view batch) -> Status {
    if (batch.empty()) return {};
    TRY(begin());
    return with_name(name_, import_->take(batch));
  });
  if (outcome.ok()) TRY(begin());
  if (import_ == nullptr) return outcome;
  const Status finished = with_name(name_, import_->finish());
  is_stored_ = finished.ok();
  return outcome.ok() ? finished : outcome;
}

Status PlaceImport::with_tally(const Status& outcome) const {
  if (outcome.ok() || !is_stored_) return outcome;
  // EPIPE would be mistaken for a closed standard output, which ends a job silently.
  return Error(outcome.code() == EPIPE ? EIO : outcome.code(),
               fmt::format("{}; imported so far: {}", outcome.error().message(),
                           format_tally(import_->tally())));
}

Status copy_between_places(Invocation& call, const std::string& source,
                           const std::string& destination, Copied copied) {
  const std::optional<VolumePath> from_volume = VolumePath::parse(source);
  const std::optional<VolumePath> to_volume = VolumePath::parse(destination);
  const uint32_t umask = current_umask();
  // A volume that is being written cannot be opened a second time, except at a snapshot.
  bool shares_volume = is_same_volume(from_volume, to_volume);
  std::vector<std::string> reading_options;
  for (const std::string& option : split_option_lists(std::exchange(call.option_lists, {}))) {
    const bool is_snapshot = option.starts_with("snapshot=");
    if (is_snapshot) shares_volume = false;
    if (from_volume || is_snapshot) reading_options.push_back(option);
    if (to_volume && !is_snapshot) call.option_lists.push_back(option);
  }

  return Job::run(call, PlaceUse::kChange, [&](Job& job) -> Status {
    Places reading(PlaceUse::kRead, reading_options);
    Places& writing = job.places();
    const OpenPlace to = TRY(writing.open(destination, LastLink::kFollow));
    const OpenPlace from =
        TRY(shares_volume
                ? writing.open_in_volume({to_volume->volume, from_volume->path}, LastLink::kFollow)
                : reading.open(source, LastLink::kFollow));
    const Attr top = TRY(with_name(source, stat_place(*from.place))).attr;
    if (!top.is_directory() && copied == Copied::kDirectory) {
      return Error(EINVAL, source +
                               ": not a directory; export copies a file, and 'bigdir cat FILE | "
                               "bigdir import - PLACE' unpacks one");
    }
    if (shares_volume &&
        TRY(with_name(destination, writing.lies_within(to_volume->path, from_volume->path)))) {
      return Error(EINVAL, destination + ": it lies within what is to be copied");
    }

    job.set_subject(source);
    PlaceImport importer(job, destination, *to.place, umask);
    return importer.with_tally(importer.run([&](ops::MemberSink& sink) {
      TopNamer namer(sink, from.top_name);
      return send_place(job, source, *from.place, ops::Wanted::kHardLinks, namer);
    }));
  });
}

}  // namespace bigdir::cli
