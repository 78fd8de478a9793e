#include <fcntl.h>

#include <thread>

#include "client/cli/job.h"
#include "client/cli/transfer.h"
#include "client/cli/verbs.h"
#include "ops/archive/host_tree.h"

namespace bigdir::cli {
namespace {

// Sizes up a directory of the host while it is being read, for the time left.
class HostCensus {
 public:
  explicit HostCensus(const std::string& path)
      : counter_([this, path](const std::stop_token& stop) { count(path, stop); }) {}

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

  ops::Tally whole_;
  std::atomic<bool> is_complete_ = false;
  std::jthread counter_;
};

class ImportVerb final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "import",
            .summary = "Copy a directory or an archive into a volume or a mount",
            .parameters = {{"SOURCE", &source_,
                            "A directory, an archive, VOLUME:/path, or - for standard input"},
                           {"PLACE", &place_, kPlaceHelp},
                           volume_options_parameter(options_)},
            .notes =
                "Takes tar, zip and cpio, compressed or not. Links, holes, owners, times and\n"
                "extended attributes are kept. PLACE is made if it is missing, and files of the\n"
                "same names are replaced, so running it again completes an import that stopped.",
            .example = "bigdir import images.tar.zst data.bigdir:/images"};
  }

  Result<int> run(const Console& console) override {
    if (VolumePath::parse(source_)) {
      return copy_between_places(console, source_, place_, Copied::kDirectory, options_);
    }
    umask_ = current_umask();
    return Job::run(console, PlaceUse::kChange, options_, [&](Job& job) { return work(job); });
  }

 private:
  std::string source_name() const { return source_ == "-" ? "standard input" : source_; }

  Status work(Job& job) {
    UniqueFd input(source_ == "-" ? ::dup(STDIN_FILENO)
                                  : ::open(source_.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
    struct stat status{};
    if (!input.valid() || ::fstat(input.get(), &status) != 0) return Error::from_errno(source_);
    if (::isatty(input.get()) != 0) return Error(EINVAL, source_name() + ": it is a terminal");

    const OpenPlace target = TRY(job.places().open(place_, LastLink::kFollow));
    const auto id = ops::HostId::of(status);
    if (id == target.volume_file || id == ops::HostId::at(target.mounted_at)) {
      return Error(EINVAL, source_name() + ": it cannot be imported into itself");
    }
    job.set_subject(source_name());
    return S_ISDIR(status.st_mode) ? import_directory(job, std::move(input), target)
                                   : import_archive(job, input.get(), status.st_size, target);
  }

  Status import_directory(Job& job, UniqueFd directory, const OpenPlace& target) const {
    Intake intake(job, place_, *target.place, umask_);
    TRY(intake.begin());
    const std::vector excluded{target.volume_file, ops::HostId::at(target.mounted_at)};
    std::optional<HostCensus> census;
    if (job.progress().is_visible()) census.emplace(source_);
    return intake.with_tally(intake.run([&](ops::MemberSink& sink) {
      Meter meter(sink, job.progress(),
                  [&](const ops::Tally& done) { return census->fraction(done); });
      return named(source_name(), ops::read_host_tree(std::move(directory), excluded, meter, job));
    }));
  }

  Status import_archive(Job& job, int fd, uint64_t size, const OpenPlace& target) const {
    const Result<PlaceTop> before = look_at(*target.place);
    if (!before.ok() && before.code() != ENOENT) return before.error().within(place_);
    // Where nothing can be replaced and nobody else can write, one pass is enough: all that is
    // there afterwards came from the archive, and can be taken out again.
    const bool can_take_back = !target.is_mounted() && (!before.ok() || before->entries == 0);
    ops::ArchiveReading reading{.umask = umask_, .verifies_first = !can_take_back};

    Intake intake(job, place_, *target.place, umask_);
    const Status outcome = intake.run([&](ops::MemberSink& sink) {
      Meter meter(sink, job.progress(), [&](const ops::Tally&) -> std::optional<double> {
        if (size == 0) return std::nullopt;
        return fraction_of({.bytes = reading.bytes_read}, {.bytes = size * reading.passes});
      });
      return named(source_name(), ops::read_archive(fd, reading, meter, job));
    });
    if (!reading.sent_bad_bytes || !can_take_back) return intake.with_tally(outcome);
    const Status emptied = take_back(job, *target.place, /*keeps_top=*/before.ok());
    return Error(EBADMSG, outcome.error().message() + "; " +
                              (emptied.ok() ? "nothing is imported"
                                            : place_ + " is left with files that may be wrong: " +
                                                  emptied.error().message()));
  }

  Status take_back(Job& job, ops::Place& place, bool keeps_top) const {
    job.set_subject(place_);
    EachMember quiet([](const ops::Member&) { return Status(); });
    Status emptied = place.walk({.min_depth = keeps_top ? 1U : 0U, .deletes = true}, quiet, job);
    return emptied.code() == ENOENT ? Status() : emptied;
  }

  std::string source_;
  std::string place_;
  std::vector<std::string> options_;
  uint32_t umask_ = 0;
};

}  // namespace

std::unique_ptr<Verb> import_verb() { return std::make_unique<ImportVerb>(); }

}  // namespace bigdir::cli
