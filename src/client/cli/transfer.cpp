#include "client/cli/transfer.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "base/mount_table.h"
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
  Status pulse() override { return next_.pulse(); }

 private:
  ops::MemberSink& next_;
  const std::string_view name_;
};

bool is_same_volume(const std::optional<VolumePath>& a, const std::optional<VolumePath>& b) {
  std::error_code ignored;
  return a && b &&
         (a->volume == b->volume || std::filesystem::equivalent(a->volume, b->volume, ignored));
}

class PlaceCopy {
 public:
  PlaceCopy(const std::string& source, const std::string& destination,
            const std::vector<std::string>& option_lists)
      : source_(source), destination_(destination) {
    for (const std::string& list : option_lists) {
      for (const std::string& option : split_mount_options(list)) {
        const bool is_snapshot = option.starts_with("snapshot=");
        reads_snapshot_ |= is_snapshot;
        if (from_volume_ || is_snapshot) reading_options_.emplace_back(option);
        if (to_volume_ && !is_snapshot) writing_options_.emplace_back(option);
      }
    }
  }

  const std::vector<std::string>& writing_options() const { return writing_options_; }

  Status run(Job& job, Copied copied) {
    Places reading(PlaceUse::kRead, reading_options_);
    const OpenPlace to = TRY(job.places().open(destination_, LastLink::kFollow));
    // A volume that is being written cannot be opened a second time.
    const bool shares = is_same_volume(from_volume_, to_volume_) && !reads_snapshot_;
    const OpenPlace from =
        TRY(shares ? job.places().open_in_volume({to_volume_->volume, from_volume_->path},
                                                 LastLink::kFollow)
                   : reading.open(source_, LastLink::kFollow));
    TRY(with_name(source_, check_source(from, copied)));
    if (shares) TRY(with_name(destination_, check_outside(job.places())));

    job.set_subject(source_);
    PlaceImport importer(job, destination_, *to.place, umask_);
    return importer.with_tally(importer.run([&](ops::MemberSink& sink) {
      TopNamer namer(sink, from.top_name);
      return send_place(job, source_, *from.place, ops::Wanted::kHardLinks, namer);
    }));
  }

 private:
  static Status check_source(const OpenPlace& from, Copied copied) {
    if (TRY(stat_place(*from.place)).attr.is_directory() || copied == Copied::kAnything) return {};
    return Error(EINVAL,
                 "not a directory; export copies a file, and 'bigdir cat FILE | bigdir import - "
                 "PLACE' unpacks one");
  }

  Status check_outside(const Places& places) const {
    if (!TRY(places.lies_within(to_volume_->path, from_volume_->path))) return {};
    return Error(EINVAL, "it lies within what is to be copied");
  }

  const std::string& source_;
  const std::string& destination_;
  const std::optional<VolumePath> from_volume_ = VolumePath::parse(source_);
  const std::optional<VolumePath> to_volume_ = VolumePath::parse(destination_);
  const uint32_t umask_ = current_umask();
  std::vector<std::string> reading_options_;
  std::vector<std::string> writing_options_;
  bool reads_snapshot_ = false;
};

}  // namespace

uint32_t current_umask() {
  const mode_t mask = ::umask(0);
  ::umask(mask);
  return mask;
}

Status with_name(std::string_view name, const Status& outcome) {
  return outcome.ok() ? outcome : outcome.error().within(name);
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
  Result<std::unique_ptr<ops::Import>> begun = place_.begin_import(umask_, job_);
  if (!begun.ok()) return begun.error().within(name_);
  import_ = begun.take();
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

Result<int> copy_between_places(const Console& console, const std::string& source,
                                const std::string& destination, Copied copied,
                                const std::vector<std::string>& option_lists) {
  PlaceCopy copy(source, destination, option_lists);
  return Job::run(console, PlaceUse::kChange, copy.writing_options(),
                  [&](Job& job) { return copy.run(job, copied); });
}

}  // namespace bigdir::cli
