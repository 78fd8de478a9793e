#include "fs/proxy/file_id.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <array>

#include "base/hash.h"
#include "base/linux_compat.h"
#include "base/unique_fd.h"
#include "fs/proxy/descriptor.h"

namespace bigdir::proxy {
namespace {

// Older headers lack these.
constexpr int64_t kExfatMagic = 0x2011BAB0;
constexpr int64_t kCifsMagic = 0xFF534D42;
constexpr int64_t kSmb2Magic = 0xFE534D42;
constexpr int kHandleToCompareOnly = 0x200;  // AT_HANDLE_FID

constexpr int kCachedOnly =
    AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;

bool has_stable_numbers(int64_t type) {
  return type != FUSE_SUPER_MAGIC && type != MSDOS_SUPER_MAGIC && type != kExfatMagic &&
         type != kCifsMagic && type != kSmb2Magic && type != OVERLAYFS_SUPER_MAGIC;
}

// Distinguishes files that reuse an inode number: by file handle, as NFS does, or by birth time.
uint64_t generation_of(int64_t type, int directory, const char* name) {
  // A FUSE handle lasts only while the kernel remembers the inode.
  if (type == FUSE_SUPER_MAGIC) return 0;
  const bool overlay = type == OVERLAYFS_SUPER_MAGIC;
  alignas(file_handle) std::array<char, sizeof(file_handle) + MAX_HANDLE_SZ> buffer{};
  auto* const handle = reinterpret_cast<file_handle*>(buffer.data());
  handle->handle_bytes = MAX_HANDLE_SZ;
  int mount = 0;
  if (name_to_handle_at(directory, name, handle, &mount,
                        AT_EMPTY_PATH | (overlay ? kHandleToCompareOnly : 0)) == 0) {
    return checksum({buffer.data(), sizeof(file_handle) + handle->handle_bytes});
  }
  // In an overlay, copy-up changes the birth time.
  struct statx info{};
  if (errno != EOPNOTSUPP || overlay ||
      statx(directory, name, kCachedOnly, STATX_BTIME, &info) != 0 ||
      (info.stx_mask & STATX_BTIME) == 0) {
    return 0;
  }
  return keyed_hash("born",
                    info.stx_btime.tv_sec * uint64_t{1'000'000'000} + info.stx_btime.tv_nsec);
}

}  // namespace

bool FileId::may_be(const FileId& other) const {
  if (type != other.type) return false;
  // Treating a directory as replaced cuts off the processes inside it, so that needs proof.
  if (type == FileType::kDirectory &&
      (automount || other.automount || (!stable_number && filesystem == other.filesystem))) {
    return true;
  }
  return number == other.number &&
         (generation == other.generation || generation == 0 || other.generation == 0);
}

void FileIds::source_moved(uint64_t root_device) {
  root_device_ = root_device;
  const Lock lock(mutex_);
  types_.clear();
}

// Other filesystems may be mounted inside the source, so their numbers are hashed with the device.
Ino FileIds::number(uint64_t device, uint64_t ino) const {
  return Ino{device == root_device_ ? ino : ino ^ keyed_hash("device", device)};
}

FileId FileIds::of(int directory, const char* name, const struct statx& found) {
  const uint64_t device = makedev(found.stx_dev_major, found.stx_dev_minor);
  const bool of_root = device == root_device_;
  const int64_t type = of_root ? root_type_ : filesystem_type(device, directory, name);
  return {.number = number(device, found.stx_ino),
          .generation = generation_of(type, directory, name),
          .filesystem = of_root ? 0 : device,
          .type = type_of_mode(found.stx_mode),
          .stable_number = has_stable_numbers(type),
          .automount =
              type == AUTOFS_SUPER_MAGIC || (found.stx_attributes & STATX_ATTR_AUTOMOUNT) != 0};
}

FileId FileIds::of(int fd) {
  struct statx found{};
  return statx(fd, "", kCachedOnly, STATX_TYPE | STATX_INO, &found) == 0 ? of(fd, "", found)
                                                                         : FileId();
}

// If the type cannot be found, assume FUSE, which guarantees the least.
int64_t FileIds::filesystem_type(uint64_t device, int directory, const char* name) {
  {
    const Lock lock(mutex_);
    if (const auto known = types_.find(device); known != types_.end()) return known->second;
  }
  const UniqueFd named(*name != '\0' ? openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)
                                     : -1);
  const int fd = *name != '\0' ? named.get() : directory;
  struct statfs info{};
  if (fstatfs(fd, &info) != 0 || DescriptorInfo(fd).device != device) return FUSE_SUPER_MAGIC;
  const Lock lock(mutex_);
  return types_[device] = info.f_type;
}

}  // namespace bigdir::proxy
