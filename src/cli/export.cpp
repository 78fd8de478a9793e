#include <fcntl.h>
#include <fmt/core.h>

#include "cli/interruption.h"
#include "cli/job.h"
#include "cli/verbs.h"
#include "verbs/host_tree.h"
#include "verbs/relay.h"

namespace bigdir::cli {
namespace {

using verbs::Wanted;

// A file that replaces another only once it is whole and durable.
class Replacement {
 public:
  explicit Replacement(const std::string& path)
      : path_(path),
        partial_path_(fmt::format("{}.{:06x}.part", path, Environment::system().random() >> 40)),
        fd_(::open(partial_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE)) {}
  ~Replacement() {
    if (fd_.valid()) ::unlink(partial_path_.c_str());
  }

  // Negative if it could not be made, with errno set.
  int fd() const { return fd_.get(); }

  // Leaves both files, and returns the name of the new one.
  const std::string& set_aside() {
    fd_ = {};
    return partial_path_;
  }

  Status commit() {
    if (::fsync(fd()) != 0 || ::rename(partial_path_.c_str(), path_.c_str()) != 0) {
      return Error(errno);
    }
    fd_ = {};
    const std::string parent = std::string(split_last_name(path_).first) + ".";
    const UniqueFd directory(::open(parent.c_str(), O_RDONLY | O_CLOEXEC));
    if (directory.valid()) ::fsync(directory.get());
    return {};
  }

 private:
  const std::string path_;
  const std::string partial_path_;
  UniqueFd fd_;
};

class ExportVerb final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "export",
            .summary = "Copy a tree out to a directory or an archive",
            .parameters = {{"PLACE", &place_, kPlaceHelp},
                           {"DEST", &destination_,
                            "A directory, an archive, or - for a pax tar on standard output"},
                           volume_options_parameter(options_)},
            .notes =
                "DEST is an archive if it ends in .tar, .tar.gz, .tgz, .tar.bz2, .tar.xz,\n"
                ".tar.zst, .zip or .cpio. Members are named relative to PLACE.",
            .example = "bigdir export data.bigdir:/images images.tar.zst"};
  }

  Result<int> run(const Console& console) override {
    return Job::run(console, PlaceUse::kRead, options_, [&](Job& job) { return work(job); });
  }

 private:
  Status work(Job& job) {
    const OpenPlace from = TRY(job.places().open(place_, LastLink::kFollow));
    job.set_subject(place_);
    TRY(named(place_, size_up(job, from)));
    if (destination_ == "-") {
      if (job.prints_to_terminal()) return Error(EINVAL, "an archive is not written to a terminal");
      return to_archive(job, from, ::fileno(job.console().out), {});
    }
    TRY(named(destination_, check_destination(from)));

    std::error_code ignored;
    const std::filesystem::file_status old = std::filesystem::status(destination_, ignored);
    const auto format = verbs::ArchiveFormat::named(destination_);
    if (is_other(old)) {
      const UniqueFd device(::open(destination_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
      if (!device.valid()) return Error::from_errno(destination_);
      return to_archive(job, from, device.get(), format.value_or(verbs::ArchiveFormat()));
    }
    if (format && !is_directory(old)) {
      Replacement file(destination_);
      if (file.fd() < 0) return Error::from_errno(destination_);
      TRY(to_archive(job, from, file.fd(), *format));
      if (job.has_failed() && exists(old)) {
        return Error(EIO, fmt::format("{} is not replaced; the incomplete archive is {}",
                                      destination_, file.set_aside()));
      }
      return named(destination_, file.commit());
    }
    const auto writer = verbs::host_tree_writer(destination_, from.top_name, from.host_id(), job);
    if (!writer.ok()) return writer.error().within(destination_);
    return copy(job, from, Wanted::kHardLinks, **writer);
  }

  static Status named(const std::string& name, const Status& outcome) {
    return outcome.ok() ? outcome : outcome.error().within(name == "-" ? "standard output" : name);
  }

  // Makes sure of the place before anything is written, and finds the total for the time left.
  Status size_up(Job& job, const OpenPlace& from) {
    verbs::NoProblems met_again_later;
    EachMember counter([&](const verbs::Member& member) -> Status {
      ++whole_.files;
      whole_.bytes += std::min(member.attr.size, member.attr.blocks * 512);
      return {};
    });
    const uint32_t depth = job.progress().is_visible() ? UINT32_MAX : 0;
    return from.place->walk({.wanted = Wanted::kAttributes, .max_depth = depth}, counter,
                            met_again_later);
  }

  Status check_destination(const OpenPlace& from) const {
    if (from.on_host.empty()) return {};
    std::error_code error;
    const std::string inner =
        weakly_canonical(std::filesystem::absolute(destination_, error), error);
    const std::string outer = weakly_canonical(from.on_host, error);
    if (!(inner + '/').starts_with(outer + '/')) return {};
    return Error(EINVAL, "it lies within what is to be exported");
  }

  Status to_archive(Job& job, const OpenPlace& from, int fd, verbs::ArchiveFormat format) {
    const auto writer = verbs::archive_writer(fd, format, from.top_name, job);
    if (!writer.ok()) return named(destination_, writer.error());
    return copy(job, from, format.keeps_hard_links() ? Wanted::kHardLinks : Wanted::kContents,
                **writer);
  }

  Status copy(Job& job, const OpenPlace& from, Wanted wanted, verbs::TreeWriter& writer) {
    TRY(verbs::relay(
        [&](verbs::MemberSink& sink) {
          Meter meter(sink, job.progress(),
                      [&](const verbs::Tally& done) { return fraction_of(done, whole_); });
          return named(place_, from.place->walk({.wanted = wanted}, meter, job));
        },
        [&](std::string_view batch) {
          const InterruptScope at_once(Interruption::check);
          return named(destination_, replay(batch, writer, job));
        }));
    return named(destination_, writer.finish());
  }

  std::string place_;
  std::string destination_;
  std::vector<std::string> options_;
  verbs::Tally whole_;
};

}  // namespace

std::unique_ptr<Verb> export_verb() { return std::make_unique<ExportVerb>(); }

}  // namespace bigdir::cli
