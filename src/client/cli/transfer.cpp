#include "client/cli/transfer.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "client/cli/mount_options.h"
#include "fs/name.h"
#include "ops/bulk/filters.h"
#include "ops/bulk/relay.h"

namespace bigdir::cli {
namespace {

// The last name of a place, if that is to be the name of a file.
Result<std::optional<std::string>> new_file_name(Places& places, const std::string& text) {
  const std::optional<VolumePath> in_volume = VolumePath::parse(text);
  const std::string name(split_last_name(in_volume ? in_volume->path : text).second);
  if (name.empty() || is_dots(name)) return std::nullopt;
  const Result<PlaceStat> found = stat_place(*TRY(places.open(text, LastLink::kFollow)).place);
  if (!found.ok() && found.code() != ENOENT) return found.error().within(text);
  return found.ok() && found->attr.is_directory() ? std::nullopt : std::optional(name);
}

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

Parameter exclude_option(ops::Exclusions& excluded) {
  return {"--exclude", &excluded.patterns, "Leave out what matches, as rsync does", "PATTERN"};
}

Status send_place(Job& job, const std::string& name, ops::Place& place, const ops::Query& query,
                  ops::MemberSink& sink) {
  ops::Tally whole;
  if (job.progress().is_visible()) {
    ops::NoProblems ignored;
    CallbackSink counter([&](const ops::Member& member) -> Status {
      ++whole.files;
      whole.bytes += std::min(member.attr.size, member.attr.blocks * 512);
      return {};
    });
    TRY(with_name(name, place.walk({.wanted = ops::Wanted::kAttributes, .excluded = query.excluded},
                                   counter, ignored)));
  }
  ProgressSink counted(sink, job.progress(),
                       [&](const ops::Tally& done) { return fraction_of(done, whole); });
  return with_name(name, place.walk(query, counted, job));
}

Status PlaceImport::begin() {
  const Lock lock(mutex_);
  if (import_ != nullptr) return {};
  import_ = TRY(with_name(name_, place_.begin_import(rules_, job_)));
  return {};
}

Result<std::vector<bool>> PlaceImport::find_unchanged(std::span<const ops::Member> members) {
  TRY(begin());
  const InterruptScope at_once(Interruption::check);
  return with_name(name_, ops::find_unchanged(members, [&](std::string_view batch) {
                     const Lock lock(mutex_);
                     return import_->find_unchanged(batch);
                   }));
}

Status PlaceImport::run(absl::FunctionRef<Status(ops::MemberSink&)> produce) {
  Status outcome = ops::relay(produce, [&](std::string_view batch) -> Status {
    if (batch.empty()) return {};
    TRY(begin());
    const Lock lock(mutex_);
    return with_name(name_, import_->take(batch));
  });
  if (outcome.ok()) TRY(begin());
  const Lock lock(mutex_);
  if (import_ == nullptr) return outcome;
  const bool is_whole = outcome.ok() && !job_.has_failed();
  if (rules_.deletes && is_whole) job_.set_subject(name_);
  const Status finished =
      with_name(name_, import_->finish(is_whole ? ops::Stream::kWhole : ops::Stream::kPartial));
  if (finished.ok()) stored_ = import_->tally();
  if (rules_.deletes && outcome.ok() && !is_whole) {
    job_.warn("--delete is skipped, since not everything was imported");
  }
  return outcome.ok() ? finished : outcome;
}

Status PlaceImport::with_tally(const Status& outcome) const {
  if (outcome.ok() || !stored_) return outcome;
  // EPIPE would be mistaken for a closed standard output, which ends a job silently.
  return Error(
      outcome.code() == EPIPE ? EIO : outcome.code(),
      fmt::format("{}; imported so far: {}", outcome.error().message(), format_tally(*stored_)));
}

Status copy_one_file(Job& job, const Transfer& transfer, const OpenPlace& from) {
  const std::string& source = transfer.source;
  if (transfer.rules.deletes)
    return Error(EINVAL, source + ": --delete takes a tree, not one file");
  if (transfer.rules.excluded.match(from.top_name, /*is_directory=*/false)) return {};
  const Attr attr = TRY(with_name(source, stat_place(*from.place))).attr;
  std::string directory = transfer.destination;
  std::optional<std::string> name;
  if (transfer.may_rename) name = TRY(new_file_name(job.places(), directory));
  if (name) directory.resize(directory.size() - name->size());
  if (!name) name = from.top_name;
  if (directory.empty()) directory = ".";

  const OpenPlace to = TRY(job.places().open(directory, LastLink::kFollow));
  job.set_subject(source);
  PlaceImport importer(job, transfer.destination, *to.place, transfer.rules);
  const ops::Member header{.path = *name, .attr = attr};
  const bool is_unchanged = transfer.rules.updates && TRY(importer.find_unchanged({&header, 1}))[0];
  return importer.with_tally(importer.run([&](ops::MemberSink& sink) {
    ops::TopNamer namer(sink, *name);
    if (is_unchanged) return Status();
    return send_place(job, source, *from.place, {.wanted = ops::Wanted::kContents}, namer);
  }));
}

Error deletes_its_source(const Transfer& transfer) {
  return {EINVAL, transfer.source + ": it lies within the place, so --delete would remove it"};
}

Status copy_between_places(Invocation& call, const Transfer& transfer) {
  const std::string& source = transfer.source;
  const std::string& destination = transfer.destination;
  const std::optional<VolumePath> from_volume = VolumePath::parse(source);
  const std::optional<VolumePath> to_volume = VolumePath::parse(destination);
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
    if (transfer.creates) {
      if (from_volume) TRY(existing_volume(from_volume->volume));
      TRY(writing.create_volume(destination));
    }
    const OpenPlace to = TRY(writing.open(destination, LastLink::kFollow));
    const OpenPlace from =
        TRY(shares_volume
                ? writing.open_in_volume({to_volume->volume, from_volume->path}, LastLink::kFollow)
                : reading.open(source, LastLink::kFollow));
    const Attr top = TRY(with_name(source, stat_place(*from.place))).attr;
    if (!top.is_directory()) return copy_one_file(job, transfer, from);
    if (shares_volume &&
        TRY(with_name(destination, writing.lies_within(to_volume->path, from_volume->path)))) {
      return Error(EINVAL, destination + ": it lies within what is to be copied");
    }
    if (shares_volume && transfer.rules.deletes) {
      const Result<bool> is_within = writing.lies_within(from_volume->path, to_volume->path);
      if (is_within.code() != ENOENT && TRY(with_name(destination, is_within))) {
        return deletes_its_source(transfer);
      }
    }

    job.set_subject(source);
    PlaceImport importer(job, destination, *to.place, transfer.rules);
    const ops::Query query{.wanted = ops::Wanted::kHardLinks, .excluded = transfer.rules.excluded};
    return importer.with_tally(importer.run(
        [&](ops::MemberSink& sink) { return send_place(job, source, *from.place, query, sink); }));
  });
}

}  // namespace bigdir::cli
