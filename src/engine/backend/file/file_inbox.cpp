#include "engine/backend/file/file_inbox.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/unique_fd.h"
#include "engine/backend/file/change_watch.h"

namespace bigdir {
namespace {

class FileInbox final : public Inbox {
 public:
  explicit FileInbox(std::string volume_path)
      : volume_path_(std::move(volume_path)),
        path_(volume_path_ + ".inbox"),
        volume_fd_(::open(volume_path_.c_str(), O_PATH | O_CLOEXEC)),
        watch_(volume_fd_.get()) {}

  Status put(const std::string& name, std::string_view message) override {
    // Another process may be removing the directory, or may not have opened it to others yet.
    for (int tries_left = 100;; --tries_left) {
      const Status stored = try_put(name, message);
      // That wakes a writer which has the file on a local disk.
      if (stored.ok()) ::utimensat(AT_FDCWD, volume_path_.c_str(), nullptr, 0);
      const bool may_pass =
          stored.code() == ENOENT || stored.code() == EACCES || stored.code() == ESTALE;
      if (!may_pass || tries_left == 0) return stored.ok() ? stored : stored.error().within(path_);
      Environment::system().sleep(std::chrono::milliseconds(2));
    }
  }

  Result<std::optional<std::string>> get(const std::string& name) override {
    const Result<UniqueFd> directory = open_directory();
    if (!directory.ok()) return std::nullopt;
    const UniqueFd file(
        ::openat(directory->get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file.valid() && (errno == ENOENT || errno == ESTALE)) return std::nullopt;
    struct stat status{};
    if (!file.valid() || ::fstat(file.get(), &status) != 0) return Error::from_errno(path_);
    std::string message(std::min<uint64_t>(status.st_size, kMaxMessageBytes), '\0');
    const ssize_t count = TEMP_FAILURE_RETRY(::read(file.get(), message.data(), message.size()));
    if (count < 0) return Error::from_errno(path_);
    return message.substr(0, count);
  }

  Status remove(const std::string& name) override {
    const Result<UniqueFd> directory = open_directory();
    if (!directory.ok()) return {};
    if (::unlinkat(directory->get(), name.c_str(), 0) != 0 && errno != ENOENT)
      return Error::from_errno(path_);
    ::rmdir(path_.c_str());
    return {};
  }

  Result<std::vector<std::string>> list() override {
    std::vector<std::string> names;
    const Result<UniqueFd> directory = open_directory();
    if (!directory.ok()) return names;
    dirent** entries = nullptr;
    const int count = ::scandirat(directory->get(), ".", &entries, nullptr, nullptr);
    if (count < 0 && errno != ENOENT) return Error::from_errno(path_);
    for (int i = 0; i < count; ++i) {
      if (entries[i]->d_name[0] != '.') names.emplace_back(entries[i]->d_name);
      std::free(entries[i]);
    }
    std::free(static_cast<void*>(entries));
    return names;
  }

  void wait_for_change() override {
    if (!is_on_shared_filesystem(volume_fd_.get())) watch_.wait();
  }
  void cancel_waiting() override { watch_.cancel(); }

 private:
  // The classes of user that may write the volume, as write bits.
  mode_t writers() const { return S_IWUSR | (volume_.st_mode & (S_IWGRP | S_IWOTH)); }

  bool stat_volume() {
    if (::stat(volume_path_.c_str(), &volume_) != 0) return false;
    // With an ACL, those bits are its mask and say nothing of the group.
    if (::getxattr(volume_path_.c_str(), "system.posix_acl_access", nullptr, 0) > 0)
      volume_.st_mode &= ~S_IWGRP;
    return true;
  }

  // Whether its group shows that a member made it.
  bool is_group_earned(int directory, const struct stat& status) const {
    constexpr mode_t kGivesGroupToAll = S_ISGID | S_IWOTH;
    struct stat above{};
    return status.st_uid == volume_.st_uid || status.st_uid == 0 ||
           (::fstatat(directory, "..", &above, 0) == 0 &&
            (above.st_mode & kGivesGroupToAll) != kGivesGroupToAll);
  }

  Result<UniqueFd> open_directory() {
    UniqueFd directory(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    struct stat status{};
    if (!directory.valid() || ::fstat(directory.get(), &status) != 0 || !stat_volume()) {
      return Error(errno);
    }
    const bool group_may = (writers() & S_IWGRP) != 0 && status.st_gid == volume_.st_gid &&
                           is_group_earned(directory.get(), status);
    const bool owner_may = status.st_uid == volume_.st_uid || status.st_uid == 0 || group_may;
    const bool lets_others_in = (status.st_mode & (group_may ? S_IWOTH : S_IWOTH | S_IWGRP)) != 0;
    if ((writers() & S_IWOTH) != 0 || (owner_may && !lets_others_in)) return directory;
    return Error(EACCES, "it is open to users who may not write the volume");
  }

  // `bits` are those that each class of writer gets.
  void share(int descriptor, mode_t bits) const {
    const bool has_group = ::fchown(descriptor, volume_.st_uid, volume_.st_gid) == 0 ||
                           ::fchown(descriptor, -1, volume_.st_gid) == 0;
    ::fchmod(descriptor, (writers() & ~(has_group ? 0 : S_IWGRP)) / S_IWOTH * bits);
  }

  Status try_put(const std::string& name, std::string_view message) {
    if (!stat_volume()) return Error(errno);
    const bool is_new = ::mkdir(path_.c_str(), S_IRWXU) == 0;
    if (!is_new && errno != EEXIST) return Error(errno);
    if (is_new) {
      const UniqueFd made(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
      share(made.get(), S_IRWXO);
    }
    const Result<UniqueFd> directory = open_directory();
    if (!directory.ok() && is_new) ::rmdir(path_.c_str());
    if (!directory.ok()) return directory.error();

    const int at = directory->get();
    const std::string draft = "." + std::to_string(Environment::system().random());
    const UniqueFd file(::openat(at, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file.valid()) return Error(errno);
    share(file.get(), S_IROTH | S_IWOTH);
    errno = ENOSPC;  // For a write that is cut short.
    // The sync shows it to other machines.
    if (::write(file.get(), message.data(), message.size()) == std::ssize(message) &&
        ::fdatasync(file.get()) == 0 && ::renameat(at, draft.c_str(), at, name.c_str()) == 0) {
      return {};
    }
    const Error failure(errno);
    ::unlinkat(at, draft.c_str(), 0);
    return failure;
  }

  const std::string volume_path_;
  const std::string path_;
  const UniqueFd volume_fd_;
  ChangeWatch watch_;
  struct stat volume_{};
};

}  // namespace

std::unique_ptr<Inbox> open_file_inbox(std::string volume_path) {
  return std::make_unique<FileInbox>(std::move(volume_path));
}

}  // namespace bigdir
