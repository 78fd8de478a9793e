#include "engine/backend/cache/cache_directory.h"

#include <absl/cleanup/cleanup.h>
#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <vector>

#include "base/environment.h"
#include "base/units.h"

namespace bigdir {
namespace {

// Holds about how much the files take, never much too little, and then its complement.
constexpr const char* kCountName = "size";
using SharedCount = std::array<uint64_t, 2>;

constexpr uint64_t kDefaultCacheBytes = 10 * kGiB;
constexpr uint64_t kMostCreditBytes = kMiB;
// A file's time of last use is its mtime, which is renewed at most this often.
constexpr int64_t kUseGapSeconds = 60;
constexpr int kFileFlags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;

struct CachedFile {
  Time used;
  uint64_t bytes = 0;
  std::string name;
};

std::vector<CachedFile> list_cached_files(int directory) {
  std::vector<CachedFile> files;
  UniqueFd again(::openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::fdopendir(again.get()), ::closedir);
  if (listing == nullptr) return files;
  again.release();
  while (const dirent* entry = ::readdir(listing.get())) {
    const std::string_view name = entry->d_name;
    struct stat status{};
    if (name.find_first_not_of("0123456789abcdef-") == std::string_view::npos &&
        ::fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      files.push_back({{status.st_mtim.tv_sec, static_cast<uint32_t>(status.st_mtim.tv_nsec)},
                       static_cast<uint64_t>(status.st_blocks) * S_BLKSIZE,
                       std::string(name)});
    }
  }
  return files;
}

// Its holder may have been stopped, so the wait is short.
Status lock_count(int fd) {
  for (int tries = 0; ::flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries) {
    if (tries == 1000) return Error(EBUSY, "another process keeps it locked");
    Environment::system().sleep(std::chrono::milliseconds(1));
  }
  return {};
}

}  // namespace

CacheDirectory::CacheDirectory(std::string parent, std::optional<uint64_t> limit_bytes)
    : parent_(std::move(parent)),
      path_(std::filesystem::path(parent_) / fmt::format("bigdir-{}", ::geteuid())),
      limit_bytes_(limit_bytes) {}

Status CacheDirectory::open() {
  std::error_code error;
  std::filesystem::create_directories(parent_, error);
  if (error) return Error(error.value());
  if (::mkdir(path_.c_str(), S_IRWXU) != 0 && errno != EEXIST) return Error(errno);
  UniqueFd fd(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (!fd.valid() || ::fstat(fd.get(), &status) != 0) return Error(errno);
  if (status.st_uid != ::geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    return Error(EACCES, "it must belong to this user, and be closed to all others");
  const Lock lock(mutex_);
  directory_ = std::make_shared<UniqueFd>(std::move(fd));
  return {};
}

std::shared_ptr<const UniqueFd> CacheDirectory::directory() {
  const Lock lock(mutex_);
  return directory_;
}

Result<UniqueFd> CacheDirectory::open_or_make(const char* name) {
  for (bool is_retry = false;; is_retry = true) {
    const std::shared_ptr<const UniqueFd> within = directory();
    UniqueFd fd(::openat(within->get(), name, kFileFlags | O_CREAT, S_IRUSR | S_IWUSR));
    if (fd.valid()) return fd;
    if (is_retry || (errno != ENOENT && errno != EBADF)) return Error(errno);
    TRY(open());  // It was deleted, or there was no room for it.
  }
}

Result<UniqueFd> CacheDirectory::open_file(const std::string& name, bool creates) {
  if (creates) return open_or_make(name.c_str());
  UniqueFd fd(::openat(directory()->get(), name.c_str(), kFileFlags));
  struct stat status{};
  if (!fd.valid() || ::fstat(fd.get(), &status) != 0) return Error(ENOENT);
  if (Environment::system().now().seconds - status.st_mtim.tv_sec > kUseGapSeconds)
    ::futimens(fd.get(), nullptr);
  return fd;
}

void CacheDirectory::remove_file(const std::string& name) {
  const std::shared_ptr<const UniqueFd> within = directory();
  const UniqueFd fd(::openat(within->get(), name.c_str(), kFileFlags));
  ::unlinkat(within->get(), name.c_str(), 0);
  (void)!::ftruncate(fd.get(), 0);  // Another process may have it open.
}

Status CacheDirectory::make_room(uint64_t bytes) {
  const Lock lock(room_mutex_);
  if (credit_bytes_ < bytes) {
    const UniqueFd file = TRY(open_or_make(kCountName));
    TRY(lock_count(file.get()));
    // Closing would leave the lock to any child that was forked meanwhile.
    const absl::Cleanup unlock = [&] { ::flock(file.get(), LOCK_UN); };
    SharedCount count{};
    const bool is_sound =
        ::pread(file.get(), count.data(), sizeof count, 0) == sizeof count && count[0] == ~count[1];
    uint64_t used = is_sound ? count[0] : trim(UINT64_MAX);
    const uint64_t most = limit(used);
    const uint64_t credit = std::max(bytes, std::min(kMostCreditBytes, most / 64));
    if (credit > most) return Error(EFBIG, "it has too little room");
    if (used > most - credit) used = trim(most - credit);
    count = {used + credit, ~(used + credit)};
    if (::pwrite(file.get(), count.data(), sizeof count, 0) < 0) return Error(errno);
    credit_bytes_ = credit;
  }
  credit_bytes_ -= bytes;
  return {};
}

bool CacheDirectory::shrink() {
  const Lock lock(room_mutex_);
  const uint64_t before = trim(UINT64_MAX);
  return trim(before) < before;
}

uint64_t CacheDirectory::trim(uint64_t bytes) {
  std::vector<CachedFile> files = list_cached_files(directory()->get());
  std::ranges::sort(files, {}, &CachedFile::used);
  uint64_t used = 0;
  for (const CachedFile& file : files) used += file.bytes;
  for (const CachedFile& file : files) {
    if (used <= bytes / 8 * 7) break;
    remove_file(file.name);
    used -= file.bytes;
  }
  return used;
}

uint64_t CacheDirectory::limit(uint64_t used_bytes) {
  if (limit_bytes_) return *limit_bytes_;
  struct statvfs disk{};
  if (::fstatvfs(directory()->get(), &disk) != 0 || disk.f_blocks == 0) return kDefaultCacheBytes;
  return std::min(kDefaultCacheBytes, used_bytes / 2 + disk.f_bavail * disk.f_frsize / 2);
}

}  // namespace bigdir
