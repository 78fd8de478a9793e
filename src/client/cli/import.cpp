#include <fcntl.h>

#include <thread>

#include "client/cli/job.h"
#include "client/cli/transfer.h"
#include "ops/archive/host_tree.h"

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

// Copies a directory or an archive of the host into a place.
class HostImport {
 public:
  HostImport(const std::string& source, const std::string& place)
      : source_(source), place_(place) {}

  Status run(Job& job) {
    UniqueFd input(source_ == "-" ? ::dup(STDIN_FILENO)
                                  : ::open(source_.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
    struct stat status{};
    if (!input.valid() || ::fstat(input.get(), &status) != 0) return Error::from_errno(source_);
    if (::isatty(input.get()) != 0) return Error(EINVAL, input_name_ + ": it is a terminal");

    const OpenPlace target = TRY(job.places().open(place_, LastLink::kFollow));
    const auto id = ops::HostId::of(status);
    if (id == target.volume_file || id == ops::HostId::at(target.mounted_at)) {
      return Error(EINVAL, input_name_ + ": it cannot be imported into itself");
    }
    job.set_subject(input_name_);
    return S_ISDIR(status.st_mode) ? import_directory(job, std::move(input), target)
                                   : import_archive(job, input.get(), status.st_size, target);
  }

 private:
  Status import_directory(Job& job, UniqueFd directory, const OpenPlace& target) const {
    PlaceImport importer(job, place_, *target.place, umask_);
    TRY(importer.begin());
    const std::vector excluded{target.volume_file, ops::HostId::at(target.mounted_at)};
    std::optional<HostTreeCounter> counter;
    if (job.progress().is_visible()) counter.emplace(source_);
    return importer.with_tally(importer.run([&](ops::MemberSink& sink) {
      ProgressSink counted(sink, job.progress(),
                           [&](const ops::Tally& done) { return counter->fraction(done); });
      return with_name(input_name_,
                       ops::read_host_tree(std::move(directory), excluded, counted, job));
    }));
  }

  Status import_archive(Job& job, int fd, uint64_t size, const OpenPlace& target) const {
    const Result<PlaceStat> before = stat_place(*target.place);
    if (!before.ok() && before.code() != ENOENT) return before.error().within(place_);
    // In an empty directory that nobody else can write to, one pass is enough: everything there
    // afterwards came from the archive, and can be removed if the checksum fails.
    const bool can_roll_back = !target.is_mounted() && (!before.ok() || before->entries == 0);
    ops::ArchiveRead reading{.umask = umask_, .verifies_first = !can_roll_back};

    PlaceImport importer(job, place_, *target.place, umask_);
    const Status outcome = importer.run([&](ops::MemberSink& sink) {
      ProgressSink counted(sink, job.progress(), [&](const ops::Tally&) -> std::optional<double> {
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

  const std::string& source_;
  const std::string& place_;
  const std::string input_name_ = source_ == "-" ? "standard input" : source_;
  const uint32_t umask_ = current_umask();
};

}  // namespace

Status import_verb(Invocation& call) {
  std::string source;
  std::string place;
  TRY(call.parse(
      {.parameters = {{"SOURCE", &source,
                       "A directory, an archive, VOLUME:/path, or - for standard input"},
                      {"PLACE", &place, kPlaceHelp},
                      call.volume_options()},
       .notes = "Takes tar, zip and cpio, compressed or not. Links, holes, owners, times and\n"
                "extended attributes are kept. PLACE is made if it is missing, and files of the\n"
                "same names are replaced, so running it again completes an import that stopped.",
       .example = "bigdir import images.tar.zst data.bigdir:/images"}));
  if (VolumePath::parse(source))
    return copy_between_places(call, source, place, Copied::kDirectory);
  return Job::run(call, PlaceUse::kChange,
                  [&](Job& job) { return HostImport(source, place).run(job); });
}

}  // namespace bigdir::cli
