#include <fcntl.h>
#include <fmt/core.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include "client/cli/interruption.h"
#include "client/cli/job.h"
#include "client/cli/transfer.h"
#include "client/cli/verbs.h"
#include "ops/archive/host_tree.h"
#include "ops/bulk/acl_rules.h"
#include "ops/bulk/relay.h"

namespace bigdir::cli {
namespace {

using ops::Wanted;

// A temporary file that is renamed over `path` only once it is complete and durable.
class AtomicFile {
 public:
  AtomicFile(const std::string& path, bool replaces)
      : path_(path),
        partial_path_(fmt::format("{}.{:06x}.part", path, Environment::system().random() >> 40)),
        fd_(::open(partial_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                   replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE)) {
    if (fd_.valid() && replaces) copy_permissions();
  }
  ~AtomicFile() {
    if (fd_.valid()) ::unlink(partial_path_.c_str());
  }

  // Negative if it could not be made, with errno set.
  int fd() const { return fd_.get(); }

  // Keeps the temporary file without renaming it, and returns its name.
  const std::string& keep_partial() {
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
  // A private archive must stay private. If any call fails, the new file only grants less.
  void copy_permissions() const {
    struct stat old{};
    if (::stat(path_.c_str(), &old) != 0) return;
    if (::fchown(fd(), old.st_uid, old.st_gid) != 0 && ::fchown(fd(), -1, old.st_gid) != 0) return;
    const char* name = ops::kAccessAcl.data();
    std::string acl(XATTR_SIZE_MAX, '\0');
    if (const ssize_t size = ::getxattr(path_.c_str(), name, acl.data(), acl.size()); size > 0) {
      ::fsetxattr(fd(), name, acl.data(), size, 0);
    } else {
      ::fremovexattr(fd(), name);
      ::fchmod(fd(), old.st_mode & ACCESSPERMS);
    }
  }

  const std::string path_;
  const std::string partial_path_;
  UniqueFd fd_;
};

class ExportVerb final : public Verb {
 public:
  Syntax syntax() override {
    return {
        .name = "export",
        .summary = "Copy a tree out to a directory or an archive",
        .parameters = {{"PLACE", &place_, kPlaceHelp},
                       {"DEST", &destination_,
                        "A directory, an archive, VOLUME:/path, or - for a tar on standard output"},
                       volume_options_parameter(options_)},
        .notes =
            "DEST is an archive if it ends in .tar, .tar.gz, .tgz, .tar.bz2, .tar.xz,\n"
            ".tar.zst, .zip or .cpio. Members are named relative to PLACE.",
        .example = "bigdir export data.bigdir:/images images.tar.zst"};
  }

  Result<int> run(const Console& console) override {
    if (const std::optional<VolumePath> volume = VolumePath::parse(destination_)) {
      if (ops::ArchiveFormat::named(volume->path)) {
        return Error(EINVAL, destination_ + ": an archive cannot be written into a VOLUME");
      }
      return copy_between_places(console, place_, destination_, Copied::kAnything, options_);
    }
    return Job::run(console, PlaceUse::kRead, options_, [&](Job& job) { return work(job); });
  }

 private:
  Status work(Job& job) {
    const OpenPlace from = TRY(job.places().open(place_, LastLink::kFollow));
    job.set_subject(place_);
    if (const Result<PlaceStat> top = stat_place(*from.place); !top.ok()) {
      return top.error().within(place_);
    }
    if (destination_ == "-") {
      if (job.prints_to_terminal()) return Error(EINVAL, "an archive is not written to a terminal");
      return to_archive(job, from, ::fileno(job.console().out), {});
    }
    TRY(with_name(destination_, check_destination(from)));

    std::error_code ignored;
    const std::filesystem::file_status old = std::filesystem::status(destination_, ignored);
    const auto format = ops::ArchiveFormat::named(destination_);
    if (is_other(old)) {
      const UniqueFd device(::open(destination_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
      if (!device.valid()) return Error::from_errno(destination_);
      return to_archive(job, from, device.get(), format.value_or(ops::ArchiveFormat()));
    }
    if (format && !is_directory(old)) {
      AtomicFile file(destination_, exists(old));
      if (file.fd() < 0) return Error::from_errno(destination_);
      TRY(to_archive(job, from, file.fd(), *format));
      if ((job.has_failed() && exists(old)) || has_padded_file_) {
        return Error(EIO, fmt::format("{} is not {}; the incomplete archive is {}", destination_,
                                      exists(old) ? "replaced" : "made", file.keep_partial()));
      }
      return with_name(destination_, file.commit());
    }
    const auto writer = ops::host_tree_writer(destination_, from.top_name, from.volume_file, job);
    if (!writer.ok()) return writer.error().within(destination_);
    return copy(job, from, Wanted::kHardLinks, **writer);
  }

  std::string destination_name() const {
    return destination_ == "-" ? "standard output" : destination_;
  }

  Status check_destination(const OpenPlace& from) const {
    if (from.volume_file != ops::HostId() && from.volume_file == ops::HostId::at(destination_)) {
      return Error(EINVAL, "it would replace the volume itself");
    }
    if (!from.is_mounted()) return {};
    std::error_code error;
    const std::string inner =
        weakly_canonical(std::filesystem::absolute(destination_, error), error);
    const std::string outer = weakly_canonical(from.mounted_at, error);
    if (!(inner + '/').starts_with(outer + '/')) return {};
    return Error(EINVAL, "it lies within what is to be exported");
  }

  Status to_archive(Job& job, const OpenPlace& from, int fd, ops::ArchiveFormat format) {
    const auto writer = ops::archive_writer(fd, format, from.top_name, job);
    if (!writer.ok()) return writer.error().within(destination_name());
    TRY(copy(job, from, format.has_link_members() ? Wanted::kHardLinks : Wanted::kContents,
             **writer));
    has_padded_file_ = (*writer)->has_padded_file();
    return {};
  }

  Status copy(Job& job, const OpenPlace& from, Wanted wanted, ops::TreeWriter& writer) const {
    // An export has nothing to commit, so Ctrl-C needs no grace period.
    const InterruptScope at_once(Interruption::check);
    TRY(ops::relay(
        [&](ops::MemberSink& sink) { return send_place(job, place_, *from.place, wanted, sink); },
        [&](std::string_view batch) -> Status {
          TRY(Interruption::check());
          return with_name(destination_name(), replay(batch, writer, job));
        }));
    return with_name(destination_name(), writer.finish());
  }

  std::string place_;
  std::string destination_;
  std::vector<std::string> options_;
  bool has_padded_file_ = false;
};

}  // namespace

std::unique_ptr<Verb> export_verb() { return std::make_unique<ExportVerb>(); }

}  // namespace bigdir::cli
