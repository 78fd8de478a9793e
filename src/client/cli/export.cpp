#include <fcntl.h>
#include <fmt/core.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include "client/cli/job.h"
#include "client/cli/transfer.h"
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

// Copies a place to a directory, an archive or a device of the host.
class Exporter {
 public:
  Exporter(Job& job, const std::string& place, const std::string& destination,
           const OpenPlace& from, const ops::Exclusions& excluded)
      : job_(job), place_(place), destination_(destination), from_(from), excluded_(excluded) {}

  Status run() {
    job_.set_subject(place_);
    TRY(with_name(place_, stat_place(*from_.place)));
    if (destination_ == "-") {
      if (job_.prints_to_terminal())
        return Error(EINVAL, "an archive is not written to a terminal");
      return to_archive(::fileno(job_.console().out), {});
    }
    TRY(with_name(destination_, check_destination()));

    std::error_code ignored;
    const std::filesystem::file_status old = std::filesystem::status(destination_, ignored);
    const auto format = ops::ArchiveFormat::named(destination_);
    if (is_other(old)) {
      const UniqueFd device(::open(destination_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
      if (!device.valid()) return Error::from_errno(destination_);
      return to_archive(device.get(), format.value_or(ops::ArchiveFormat()));
    }
    if (format && !is_directory(old)) {
      AtomicFile file(destination_, exists(old));
      if (file.fd() < 0) return Error::from_errno(destination_);
      TRY(to_archive(file.fd(), *format));
      if ((job_.has_failed() && exists(old)) || has_padded_file_) {
        return Error(EIO, fmt::format("{} is not {}; the incomplete archive is {}", destination_,
                                      exists(old) ? "replaced" : "made", file.keep_partial()));
      }
      return with_name(destination_, file.commit());
    }
    const auto writer =
        TRY(with_name(destination_, ops::host_tree_writer(destination_, from_.top_name,
                                                          from_.volume_file, job_)));
    return copy(Wanted::kHardLinks, *writer);
  }

 private:
  Status check_destination() const {
    if (from_.volume_file != ops::HostId() && from_.volume_file == ops::HostId::at(destination_)) {
      return Error(EINVAL, "it would replace the volume itself");
    }
    if (!from_.is_mounted()) return {};
    std::error_code error;
    const std::string inner =
        weakly_canonical(std::filesystem::absolute(destination_, error), error);
    const std::string outer = weakly_canonical(from_.mounted_at, error);
    if (!(inner + '/').starts_with(outer + '/')) return {};
    return Error(EINVAL, "it lies within what is to be exported");
  }

  Status to_archive(int fd, ops::ArchiveFormat format) {
    const auto writer =
        TRY(with_name(output_name_, ops::archive_writer(fd, format, from_.top_name, job_)));
    TRY(copy(format.has_link_members() ? Wanted::kHardLinks : Wanted::kContents, *writer));
    has_padded_file_ = writer->has_padded_file();
    return {};
  }

  Status copy(Wanted wanted, ops::TreeWriter& writer) const {
    // An export has nothing to commit, so Ctrl-C needs no grace period.
    const InterruptScope at_once(Interruption::check);
    TRY(ops::relay(
        [&](ops::MemberSink& sink) {
          return send_place(job_, place_, *from_.place, {.wanted = wanted, .excluded = excluded_},
                            sink);
        },
        [&](std::string_view batch) -> Status {
          TRY(Interruption::check());
          return with_name(output_name_, replay(batch, writer, job_));
        }));
    return with_name(output_name_, writer.finish());
  }

  Job& job_;
  const std::string& place_;
  const std::string& destination_;
  const OpenPlace& from_;
  const ops::Exclusions& excluded_;
  const std::string output_name_ = destination_ == "-" ? "standard output" : destination_;
  bool has_padded_file_ = false;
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
