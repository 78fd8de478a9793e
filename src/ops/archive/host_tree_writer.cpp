#include <fcntl.h>
#include <fmt/core.h>
#include <sys/xattr.h>

#include <filesystem>

#include "base/environment.h"
#include "ops/archive/host_tree.h"
#include "ops/bulk/acl_rules.h"
#include "ops/path/paths.h"

namespace bigdir::ops {
namespace {

constexpr int kOpenHostDirectory = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

Status host_call(long result) { return result < 0 ? Error(errno) : Status(); }

// A file or directory that is still being written. Its attributes are applied last, since a mode
// could block the writes, and the writes would change the times.
struct PendingFile {
  std::string path;
  Attr attr;
  std::vector<Xattr> xattrs;
  UniqueFd fd;

  static PendingFile of(const Member& member, UniqueFd opened) {
    return {std::string(member.path),
            member.attr,
            {member.xattrs.begin(), member.xattrs.end()},
            std::move(opened)};
  }
};

class HostTreeWriter final : public TreeWriter {
 public:
  HostTreeWriter(UniqueFd top, bool top_is_new, std::string top_name, HostId excluded,
                 Problems& problems)
      : top_(std::move(top)),
        top_is_new_(top_is_new),
        top_name_(std::move(top_name)),
        excluded_(excluded),
        problems_(problems) {}

  ~HostTreeWriter() override { abandon_file(); }

  Status add(const Member& member) override {
    if (member.depth == 0 && member.attr.is_directory()) {
      if (top_is_new_) top_attributes_ = PendingFile::of(member, {});
      return {};
    }
    const size_t parents = std::max(member.depth, 1U) - 1;
    while (directories_.size() > parents) TRY(leave_directory());
    if (directories_.size() < parents) return {};  // Its directory could not be made.
    name_ = member.depth == 0 ? top_name_ : split_last_name(member.path).second;
    return problems_.tolerate(member.path, create(member));
  }

  Status write(uint64_t offset, std::string_view bytes) override {
    if (!file_) return {};
    Status written = host_call(::lseek(file_->fd.get(), static_cast<off_t>(offset), SEEK_SET));
    if (written.ok()) written = write_all(file_->fd.get(), bytes);
    return written.ok() ? written : fail_file(written);
  }

  Status end_contents(std::optional<uint64_t> size) override {
    if (!size) abandon_file();
    if (!file_) return {};
    const Status sized = host_call(::ftruncate(file_->fd.get(), static_cast<off_t>(*size)));
    return sized.ok() ? close_file() : fail_file(sized);
  }

  Status finish() override {
    while (!directories_.empty()) TRY(leave_directory());
    if (top_attributes_) apply_attributes(*top_attributes_, top_.get());
    return host_call(::syncfs(top_.get()));
  }

 private:
  int parent_fd() const { return directories_.empty() ? top_.get() : directories_.back().fd.get(); }

  // Runs a call that creates `name_`. A file or empty directory in the way is removed.
  template <class Make>
  Status make_replacing(Make make) {
    if (make() >= 0) return {};
    TRY(remove_existing(TRY(existing_is_directory(errno))));
    return host_call(make());
  }

  // `code` is the errno of creating `name_`. Fails if the existing file must not be replaced.
  Result<bool> existing_is_directory(int code) const {
    if (code != EEXIST) return Error(code);
    struct stat old{};
    TRY(host_call(::fstatat(parent_fd(), name_.c_str(), &old, AT_SYMLINK_NOFOLLOW)));
    if (HostId::of(old) == excluded_) return Error(EBUSY, "it would replace the volume itself");
    return S_ISDIR(old.st_mode);
  }

  Status remove_existing(bool is_directory) const {
    return host_call(::unlinkat(parent_fd(), name_.c_str(), is_directory ? AT_REMOVEDIR : 0));
  }

  Status create(const Member& member) {
    const Attr& attr = member.attr;
    const char* name = name_.c_str();
    if (!member.link_to.empty()) {
      const std::string first(member.link_to);
      return make_replacing(
          [&] { return ::linkat(top_.get(), first.c_str(), parent_fd(), name, 0); });
    }
    if (attr.is_directory()) return enter_directory(member);
    if (S_ISREG(attr.mode)) return open_file(member);
    const std::string target(member.target);
    TRY(make_replacing([&] {
      return S_ISLNK(attr.mode) ? ::symlinkat(target.c_str(), parent_fd(), name)
                                : ::mknodat(parent_fd(), name, attr.mode & S_IFMT, attr.device);
    }));
    apply_attributes(PendingFile::of(member, {}), -1);
    return {};
  }

  Status enter_directory(const Member& member) {
    const auto make = [&] { return ::mkdirat(parent_fd(), name_.c_str(), S_IRWXU); };
    const bool is_new = make() == 0;
    const bool stays = !is_new && TRY(existing_is_directory(errno));
    if (!is_new && !stays) TRY(make_replacing(make));
    UniqueFd fd(::openat(parent_fd(), name_.c_str(), kOpenHostDirectory));
    TRY(host_call(fd.get()));
    // One from an earlier export may be read-only by now, or have a default ACL.
    if (stays) {
      ::fchmod(fd.get(),
               (mode_without_acl(member.attr.mode, member.xattrs) & ACCESSPERMS) | S_IRWXU);
      ::fremovexattr(fd.get(), kDefaultAcl.data());
    }
    // A tree may be deeper than a process has descriptors.
    if (directories_.size() >= kMaxOpenDirectories) directories_.back().fd = {};
    directories_.push_back(PendingFile::of(member, std::move(fd)));
    return {};
  }

  Status leave_directory() {
    const PendingFile directory = std::move(directories_.back());
    directories_.pop_back();
    if (parent_fd() < 0) {
      directories_.back().fd = UniqueFd(::openat(directory.fd.get(), "..", kOpenHostDirectory));
      TRY(host_call(parent_fd()));
    }
    apply_attributes(directory, directory.fd.get());
    return {};
  }

  Status open_file(const Member& member) {
    const auto open_as = [&](const std::string& name) {
      written_name_ = name;
      return ::openat(parent_fd(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    };
    int fd = open_as(name_);
    if (fd < 0) {
      // The older file may be the last good copy, so it stays until this one is complete.
      if (TRY(existing_is_directory(errno))) TRY(remove_existing(/*is_directory=*/true));
      fd = open_as(fmt::format(".bigdir-{:x}.part", Environment::system().random()));
      TRY(host_call(fd));
    }
    file_ = PendingFile::of(member, UniqueFd(fd));
    if (member.streamed) return {};
    const Status written = write_all(fd, member.contents);
    if (!written.ok()) abandon_file();
    return written.ok() ? close_file() : written;
  }

  Status close_file() {
    apply_attributes(*file_, file_->fd.get());
    Status closed = host_call(::close(file_->fd.release()));
    if (closed.ok() && written_name_ != name_) {
      closed =
          host_call(::renameat(parent_fd(), written_name_.c_str(), parent_fd(), name_.c_str()));
    }
    if (!closed.ok()) return fail_file(closed);
    file_.reset();
    return {};
  }

  Status fail_file(const Status& failure) {
    Status outcome = problems_.tolerate(file_->path, failure);
    abandon_file();
    return outcome;
  }

  // A partial file could be mistaken for a complete one.
  void abandon_file() {
    if (file_) ::unlinkat(parent_fd(), written_name_.c_str(), 0);
    file_.reset();
  }

  // Applies them to `fd`, or if that is negative to `name_`, a symbolic link or a special file.
  void apply_attributes(const PendingFile& file, int fd) {
    const Attr& attr = file.attr;
    const std::string path = fd < 0 ? path_at(parent_fd(), name_) : "";
    const auto check = [&](std::string_view what, int result) {
      if (result != 0) problems_.report(file.path, Error::from_errno(what));
      return result == 0;
    };
    const bool keeps_owner =
        is_root_ ? check("owner", fd < 0 ? ::lchown(path.c_str(), attr.uid, attr.gid)
                                         : ::fchown(fd, attr.uid, attr.gid))
                 : attr.uid == ::geteuid() && attr.gid == ::getegid();
    mode_t mode = attr.mode;
    for (const auto& [name, value] : file.xattrs) {
      const bool is_set =
          check("attribute " + name,
                fd < 0 ? ::lsetxattr(path.c_str(), name.c_str(), value.data(), value.size(), 0)
                       : ::fsetxattr(fd, name.c_str(), value.data(), value.size(), 0));
      if (!is_set && name == kAccessAcl) mode = mode_without_acl(mode, file.xattrs);
    }
    // Set-id bits would give away the rights of the wrong owner.
    mode &= keeps_owner ? ALLPERMS : ACCESSPERMS | S_ISVTX;
    if (!S_ISLNK(attr.mode)) {
      check("mode", fd < 0 ? ::fchmodat(parent_fd(), name_.c_str(), mode, AT_SYMLINK_NOFOLLOW)
                           : ::fchmod(fd, mode));
    }
    const timespec times[] = {{attr.atime.seconds, attr.atime.nanoseconds},
                              {attr.mtime.seconds, attr.mtime.nanoseconds}};
    check("times", fd < 0 ? ::utimensat(parent_fd(), name_.c_str(), times, AT_SYMLINK_NOFOLLOW)
                          : ::futimens(fd, times));
  }

  static constexpr size_t kMaxOpenDirectories = 64;

  const UniqueFd top_;
  const bool top_is_new_;
  const std::string top_name_;
  const HostId excluded_;
  const bool is_root_ = ::geteuid() == 0;
  Problems& problems_;

  std::optional<PendingFile> top_attributes_;
  std::vector<PendingFile> directories_;  // The current member's ancestors.
  std::string name_;                      // Of the current member.
  std::optional<PendingFile> file_;
  std::string written_name_;  // The name of `file_` until it is complete.
};

}  // namespace

Result<std::unique_ptr<TreeWriter>> host_tree_writer(const std::string& path, std::string top_name,
                                                     HostId excluded, Problems& problems) {
  std::error_code error;
  const bool is_new = std::filesystem::create_directories(path, error);
  if (error) return Error(error.value());
  UniqueFd top(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  TRY(host_call(top.get()));
  return std::make_unique<HostTreeWriter>(std::move(top), is_new, std::move(top_name), excluded,
                                          problems);
}

}  // namespace bigdir::ops
