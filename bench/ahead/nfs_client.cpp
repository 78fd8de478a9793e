// nfs_client URL MOUNTPOINT
//
// Mounts an NFS export through libnfs and FUSE, for kernels that have no client of their own.
// It serves one request at a time, so it is for checking answers and not for timing them.

#define FUSE_USE_VERSION 35
#include <fcntl.h>
#include <fuse.h>
#include <nfsc/libnfs.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <ctime>

namespace {

nfs_context* nfs = nullptr;

// No file stays open. libnfs 4.0 has one NFSv4 open-owner and does not count its opens, so closing
// a file that is open twice leaves it out of step with the server, and every later open fails.
template <class Work>
int with_file(const char* path, int flags, mode_t mode, Work work) {
  nfsfh* file = nullptr;
  const int opened = nfs_open2(nfs, path, flags, static_cast<int>(mode & ALLPERMS), &file);
  if (opened < 0) return opened;
  const int result = work(file);
  const int closed = nfs_close(nfs, file);
  return closed < 0 ? closed : result;
}

timespec time_of(uint64_t seconds, uint64_t nanoseconds) {
  return {static_cast<time_t>(seconds), static_cast<long>(nanoseconds)};
}

int get_attributes(const char* path, struct stat* status, fuse_file_info* /*info*/) {
  nfs_stat_64 found{};
  const int result = nfs_lstat64(nfs, path, &found);
  status->st_ino = found.nfs_ino;
  status->st_mode = found.nfs_mode;
  status->st_nlink = found.nfs_nlink;
  status->st_uid = found.nfs_uid;
  status->st_gid = found.nfs_gid;
  status->st_size = static_cast<off_t>(found.nfs_size);
  status->st_blocks = static_cast<blkcnt_t>(found.nfs_blocks);
  status->st_atim = time_of(found.nfs_atime, found.nfs_atime_nsec);
  status->st_mtim = time_of(found.nfs_mtime, found.nfs_mtime_nsec);
  status->st_ctim = time_of(found.nfs_ctime, found.nfs_ctime_nsec);
  return result;
}

int list(const char* path, void* names, fuse_fill_dir_t add, off_t /*offset*/,
         fuse_file_info* /*info*/, fuse_readdir_flags /*flags*/) {
  nfsdir* directory = nullptr;
  if (const int result = nfs_opendir(nfs, path, &directory); result < 0) return result;
  while (const nfsdirent* entry = nfs_readdir(nfs, directory)) {
    // Over NFSv4 libnfs gives no number, and glibc would skip a zero.
    const struct stat status{.st_ino = entry->inode != 0 ? entry->inode : UINT32_MAX,
                             .st_mode = entry->mode};
    add(names, entry->name, &status, 0, {});
  }
  nfs_closedir(nfs, directory);
  return 0;
}

int create_file(const char* path, mode_t mode, fuse_file_info* info) {
  return with_file(path, info->flags, mode, [](nfsfh*) { return 0; });
}

int read_file(const char* path, char* into, size_t length, off_t offset, fuse_file_info* /*info*/) {
  return with_file(path, O_RDONLY, 0,
                   [&](nfsfh* file) { return nfs_pread(nfs, file, offset, length, into); });
}

int write_file(const char* path, const char* from, size_t length, off_t offset,
               fuse_file_info* /*info*/) {
  // Over NFSv4, libnfs 4.0 cannot encode a write of a whole page.
  constexpr size_t kPieceBytes = 2048;
  return with_file(path, O_WRONLY, 0, [&](nfsfh* file) {
    for (size_t done = 0; done < length;) {
      const int count =
          nfs_pwrite(nfs, file, offset + done, std::min(kPieceBytes, length - done), from + done);
      if (count < 0) return count;
      done += count;
    }
    return static_cast<int>(length);
  });
}

int set_times(const char* path, const timespec* times, fuse_file_info* /*info*/) {
  struct stat old{};
  if (const int result = get_attributes(path, &old, nullptr); result < 0) return result;
  const auto chosen = [](timespec wanted, timespec kept) {
    if (wanted.tv_nsec == UTIME_OMIT) wanted = kept;
    if (wanted.tv_nsec == UTIME_NOW) clock_gettime(CLOCK_REALTIME, &wanted);
    return timeval{wanted.tv_sec, wanted.tv_nsec / 1000};
  };
  std::array both{chosen(times[0], old.st_atim), chosen(times[1], old.st_mtim)};
  return nfs_lutimes(nfs, path, both.data());
}

fuse_operations all_operations() {
  fuse_operations all{};
  all.init = [](fuse_conn_info*, fuse_config* config) -> void* {
    config->use_ino = 1;
    return nullptr;
  };
  all.getattr = get_attributes;
  all.readdir = list;
  all.open = [](const char* path, fuse_file_info* info) { return create_file(path, 0, info); };
  all.create = create_file;
  all.utimens = set_times;
  all.read = read_file;
  all.write = write_file;
  all.truncate = [](const char* path, off_t size, fuse_file_info*) {
    return nfs_truncate(nfs, path, size);
  };
  all.chmod = [](const char* path, mode_t mode, fuse_file_info*) {
    return nfs_chmod(nfs, path, static_cast<int>(mode & ALLPERMS));
  };
  all.mkdir = [](const char* path, mode_t mode) {
    return nfs_mkdir2(nfs, path, static_cast<int>(mode & ALLPERMS));
  };
  all.rename = [](const char* from, const char* to, unsigned flags) {
    return flags == 0 ? nfs_rename(nfs, from, to) : -EINVAL;
  };
  all.readlink = [](const char* path, char* into, size_t room) {
    return nfs_readlink(nfs, path, into, static_cast<int>(room));
  };
  all.symlink = [](const char* target, const char* path) { return nfs_symlink(nfs, target, path); };
  all.link = [](const char* from, const char* to) { return nfs_link(nfs, from, to); };
  all.unlink = [](const char* path) { return nfs_unlink(nfs, path); };
  all.rmdir = [](const char* path) { return nfs_rmdir(nfs, path); };
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return std::fputs("usage: nfs_client URL MOUNTPOINT\n", stderr), 2;
  nfs = nfs_init_context();
  const nfs_url* url = nfs_parse_url_dir(nfs, argv[1]);
  if (url == nullptr || nfs_mount(nfs, url->server, url->path) != 0) {
    return std::fprintf(stderr, "nfs_client: %s\n", nfs_get_error(nfs)), 1;
  }
  nfs_set_dircache(nfs, 0);
  const fuse_operations operations = all_operations();
  std::array words{argv[0], const_cast<char*>("-f"), const_cast<char*>("-s"), argv[2]};
  return fuse_main(static_cast<int>(words.size()), words.data(), &operations, nullptr);
}
