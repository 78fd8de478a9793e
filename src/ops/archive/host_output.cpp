#include "ops/archive/host_output.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include <filesystem>

#include "base/with_name.h"
#include "ops/archive/host_tree.h"
#include "ops/bulk/acl_rules.h"

namespace bigdir::ops {
namespace {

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
    const char* name = kAccessAcl.data();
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

}  // namespace

Status HostOutput::to_path(const std::string& path, HostId volume_file) const {
  if (volume_file != HostId() && volume_file == HostId::at(path)) {
    return Error(EINVAL, "it would replace the volume itself").within(name);
  }
  std::error_code ignored;
  const std::filesystem::file_status old = std::filesystem::status(path, ignored);
  const auto format = ArchiveFormat::named(path);
  if (is_other(old)) {
    const UniqueFd device(::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
    if (!device.valid()) return Error::from_errno(name);
    return to_archive(device.get(), format.value_or(ArchiveFormat()));
  }
  if (format && !is_directory(old)) {
    AtomicFile file(path, exists(old));
    if (file.fd() < 0) return Error::from_errno(name);
    bool has_padded_file = false;
    TRY(to_archive(file.fd(), *format, &has_padded_file));
    if ((has_problems() && exists(old)) || has_padded_file) {
      return Error(EIO, fmt::format("{} is not {}; the incomplete archive is {}", name,
                                    exists(old) ? "replaced" : "made", file.keep_partial()));
    }
    return with_name(name, file.commit());
  }
  const auto writer = TRY(with_name(name, host_tree_writer(path, top_name, volume_file, problems)));
  TRY(copy(Wanted::kHardLinks, *writer));
  return with_name(name, writer->finish());
}

Status HostOutput::to_archive(int fd, ArchiveFormat format, bool* has_padded_file) const {
  const auto writer = TRY(with_name(name, archive_writer(fd, format, top_name, problems)));
  TRY(copy(format.has_link_members() ? Wanted::kHardLinks : Wanted::kContents, *writer));
  TRY(with_name(name, writer->finish()));
  if (has_padded_file != nullptr) *has_padded_file = writer->has_padded_file();
  return {};
}

}  // namespace bigdir::ops
