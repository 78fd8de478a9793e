#include <fcntl.h>

#include <thread>

#include "client/cli/job.h"
#include "client/cli/transfer.h"
#include "ops/archive/host_place.h"
#include "ops/archive/host_tree.h"
#include "ops/bulk/filters.h"

namespace bigdir::cli {
namespace {

// Counts a host directory in the background during its import, to estimate the time left.
class HostTreeCounter {
 public:
  explicit HostTreeCounter(const std::string& path)
      : thread_([this, path](const std::stop_token& stop) { count(path, stop); }) {}

  std::optional<double> fraction(const ops::Tally& done) const {
    return is_complete_ ? std::optional(fraction_of(done, whole_)) : std::nullopt;
  }

 private:
  void count(const std::string& path, const std::stop_token& stop) {
    using namespace std::filesystem;
    std::error_code error;
    recursive_directory_iterator entry(path, directory_options::skip_permission_denied, error);
    for (; entry != end(entry) && !stop.stop_requested(); entry.increment(error)) {
      struct stat status{};
      ++whole_.files;
      if (::lstat(entry->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      whole_.bytes += std::min(status.st_size, status.st_blocks * 512);
    }
    is_complete_ = !error;
  }

  ops::Tally whole_;  // Only the thread uses it until `is_complete_` is set.
  std::atomic<bool> is_complete_ = false;
  std::jthread thread_;
};

// Copies a directory, an archive or a file of the host into a place.
class HostImport {
 public:
  HostImport(const Transfer& transfer, bool unpacks) : transfer_(transfer), unpacks_(unpacks) {}

  Status run(Job& job) {
    UniqueFd input(source_ == "-" ? ::dup(STDIN_FILENO)
                                  : ::open(source_.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
    struct stat status{};
    if (!input.valid() || ::fstat(input.get(), &status) != 0) return Error::from_errno(source_);
    if (::isatty(input.get()) != 0) return Error(EINVAL, input_name_ + ": it is a terminal");
    // Standard input, also as /dev/stdin, has no name to give to a copy.
    const bool is_file = S_ISREG(status.st_mode) && source_ != "-" && source_ != "/dev/stdin";
    if (!unpacks_ && !is_file) return Error(EINVAL, input_name_ + ": --no-unpack takes a file");

    if (transfer_.creates) TRY(job.places().create_volume(place_));
    const OpenPlace target = TRY(job.places().open(place_, LastLink::kFollow));
    const auto id = ops::HostId::of(status);
    if (id == target.volume_file || id == ops::HostId::at(target.mounted_at)) {
      return Error(EINVAL, input_name_ + ": it cannot be imported into itself");
    }
    std::error_code error;
    const std::filesystem::path real = std::filesystem::canonical(source_, error);
    if (rules_.deletes && target.is_mounted() &&
        real.native().starts_with(target.mounted_at.native() + '/')) {
      return deletes_its_source(transfer_);
    }
    job.set_subject(input_name_);
    if (S_ISDIR(status.st_mode)) return import_directory(job, std::move(input), target);

    const std::string name(split_last_name(source_).second);
    if (!is_file || (unpacks_ && ops::is_archive(name, input.get()))) {
      return import_archive(job, input.get(), status.st_size, target);
    }
    if (error) return Error(error.value()).within(source_);
    return copy_one_file(
        job, transfer_,
        {ops::host_place(real.parent_path(), real.filename(), ops::Sent::kAll), name});
  }

 private:
  Status import_directory(Job& job, UniqueFd directory, const OpenPlace& target) const {
    PlaceImport importer(job, place_, *target.place, rules_);
    TRY(importer.begin());
    ops::HostFilter filter{{target.volume_file, ops::HostId::at(target.mounted_at)},
                           rules_.excluded};
    if (rules_.updates) {
      filter.find_unchanged = [&](auto members) { return importer.find_unchanged(members); };
    }
    // How much of the tree will be left out is not known.
    const bool takes_all = !rules_.updates && rules_.excluded.patterns.empty();
    std::optional<HostTreeCounter> counter;
    if (job.progress().is_visible() && takes_all) counter.emplace(source_);
    return importer.with_tally(importer.run([&](ops::MemberSink& sink) {
      ProgressSink counted(sink, job.progress(), [&](const ops::Tally& done) {
        return counter ? counter->fraction(done) : std::nullopt;
      });
      return with_name(input_name_,
                       ops::read_host_tree(std::move(directory), filter, counted, job));
    }));
  }

  Status import_archive(Job& job, int fd, uint64_t size, const OpenPlace& target) const {
    const Result<PlaceStat> before = stat_place(*target.place);
    if (!before.ok() && before.code() != ENOENT) return before.error().within(place_);
    // In an empty directory that nobody else can write to, one pass is enough: everything there
    // afterwards came from the archive, and can be removed if the checksum fails.
    const bool can_roll_back = !target.is_mounted() && (!before.ok() || before->entries == 0);
    ops::ArchiveRead reading{.umask = rules_.umask, .verifies_first = !can_roll_back};

    PlaceImport importer(job, place_, *target.place, rules_);
    const Status outcome = importer.run([&](ops::MemberSink& sink) {
      ops::ExcludingSink included(sink, rules_.excluded);
      ProgressSink counted(
          included, job.progress(), [&](const ops::Tally&) -> std::optional<double> {
            if (size == 0) return std::nullopt;
            return fraction_of({.bytes = reading.bytes_read}, {.bytes = size * reading.passes});
          });
      return with_name(input_name_, ops::read_archive(fd, reading, counted, job));
    });
    if (!reading.sent_corrupt_data || !can_roll_back) return importer.with_tally(outcome);
    const Status emptied = roll_back(job, *target.place, /*keeps_top=*/before.ok());
    return Error(EBADMSG, outcome.error().message() + "; " +
                              (emptied.ok() ? "nothing is imported"
                                            : place_ + " is left with files that may be wrong: " +
                                                  emptied.error().message()));
  }

  Status roll_back(Job& job, ops::Place& place, bool keeps_top) const {
    job.set_subject(place_);
    CallbackSink quiet([](const ops::Member&) { return Status(); });
    Status emptied = place.walk({.min_depth = keeps_top ? 1U : 0U, .deletes = true}, quiet, job);
    return emptied.code() == ENOENT ? Status() : emptied;
  }

  const Transfer& transfer_;
  const bool unpacks_;
  const std::string& source_ = transfer_.source;
  const std::string& place_ = transfer_.destination;
  const ops::ImportRules& rules_ = transfer_.rules;
  const std::string input_name_ = source_ == "-" ? "standard input" : source_;
};

}  // namespace

Status import_verb(Invocation& call) {
  Transfer transfer{.may_rename = true};
  bool keeps_packed = false;
  TRY(call.parse(
      {.parameters = {{"SOURCE", &transfer.source,
                       "A directory, an archive, a file, VOLUME:/path, or - for standard input"},
                      {"PLACE", &transfer.destination, kPlaceHelp},
                      {"--create", &transfer.creates, "Make the volume if it is missing"},
                      {"--update", &transfer.rules.updates, "Skip files whose size and time agree"},
                      {"--delete", &transfer.rules.deletes, "Remove from PLACE what SOURCE lacks"},
                      exclude_option(transfer.rules.excluded),
                      {"--no-unpack", &keeps_packed, "Copy a file as it is, even an archive"},
                      call.volume_options()},
       .notes = "Takes tar, zip and cpio, compressed or not. Links, holes, owners, times and\n"
                "extended attributes are kept. PLACE is made if it is missing, and files of the\n"
                "same names are replaced, so running it again completes an import that stopped.\n"
                "Any other file is copied as by cp(1).",
       .example = "bigdir import images.tar.zst data.bigdir:/images"}));
  if (VolumePath::parse(transfer.source)) return copy_between_places(call, transfer);
  return Job::run(call, PlaceUse::kChange,
                  [&](Job& job) { return HostImport(transfer, !keeps_packed).run(job); });
}

}  // namespace bigdir::cli
