#include <fcntl.h>
#include <fmt/core.h>

#include <thread>

#include "cli/job.h"
#include "cli/verbs.h"
#include "verbs/host_tree.h"
#include "verbs/relay.h"

namespace bigdir::cli {
namespace {

// Sizes up a directory of the host while it is being read, for the time left.
class HostCensus {
 public:
  explicit HostCensus(const std::string& path)
      : counter_([this, path](const std::stop_token& stop) { count(path, stop); }) {}

  std::optional<double> fraction(const verbs::Tally& done) const {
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

  verbs::Tally whole_;
  std::atomic<bool> is_complete_ = false;
  std::jthread counter_;
};

class ImportVerb final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "import",
            .summary = "Copy a directory or an archive into a volume or a mount",
            .parameters = {{"SOURCE", &source_, "A directory, an archive, or - for standard input"},
                           {"PLACE", &place_, kPlaceHelp},
                           volume_options_parameter(options_)},
            .notes =
                "Takes tar, zip and cpio, compressed or not. Links, holes, owners, times and\n"
                "extended attributes are kept. PLACE is made if it is missing, and files of the\n"
                "same names are replaced, so running it again completes an import that stopped.",
            .example = "bigdir import images.tar.zst data.bigdir:/images"};
  }

  Result<int> run(const Console& console) override {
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
    if (target.host_id() == verbs::HostId::of(status)) {
      return Error(EINVAL, source_name() + ": it cannot be imported into itself");
    }
    job.set_subject(source_name());
    const Result<std::unique_ptr<verbs::Import>> begun = target.place->begin_import(job);
    if (!begun.ok()) return begun.error().within(place_);
    verbs::Import& import = **begun;

    Status outcome = verbs::relay(
        [&](verbs::MemberSink& sink) -> Status {
          const Status read = S_ISDIR(status.st_mode)
                                  ? send_directory(job, std::move(input), target.host_id(), sink)
                                  : send_archive(job, input.get(), status.st_size, sink);
          return read.ok() ? read : read.error().within(source_name());
        },
        [&](std::string_view batch) -> Status {
          const Status taken = import.take(batch);
          return taken.ok() ? taken : taken.error().within(place_);
        });
    if (const Status finished = import.finish(); !finished.ok()) {
      return outcome.ok() ? finished.error().within(place_) : outcome;
    }
    if (outcome.ok()) return {};
    // EPIPE would pass for a closed output, which is no failure.
    return Error(outcome.code() == EPIPE ? EIO : outcome.code(),
                 fmt::format("{}; imported so far: {}", outcome.error().message(),
                             format_tally(import.tally())));
  }

  Status send_directory(Job& job, UniqueFd directory, verbs::HostId excluded,
                        verbs::MemberSink& sink) const {
    std::optional<HostCensus> census;
    if (job.progress().is_visible()) census.emplace(source_);
    Meter meter(sink, job.progress(),
                [&](const verbs::Tally& done) { return census->fraction(done); });
    return verbs::read_host_tree(std::move(directory), excluded, meter, job);
  }

  static Status send_archive(Job& job, int fd, uint64_t size, verbs::MemberSink& sink) {
    uint64_t position = 0;
    Meter meter(sink, job.progress(), [&](const verbs::Tally&) -> std::optional<double> {
      if (size == 0) return std::nullopt;
      return fraction_of({.bytes = position}, {.bytes = size});
    });
    return verbs::read_archive(fd, meter, job, position);
  }

  std::string source_;
  std::string place_;
  std::vector<std::string> options_;
};

}  // namespace

std::unique_ptr<Verb> import_verb() { return std::make_unique<ImportVerb>(); }

}  // namespace bigdir::cli
