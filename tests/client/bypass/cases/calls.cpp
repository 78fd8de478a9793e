// The many ways to make a file call.

#include <aio.h>
#include <dirent.h>
#include <ftw.h>
#include <linux/aio_abi.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include <climits>
#include <set>

#include "client/bypass/cases/scenario.h"

// What _FORTIFY_SOURCE turns calls into.
extern "C" {
int __open_2(const char* path, int flags);
int __openat_2(int dir, const char* path, int flags);
ssize_t __read_chk(int fd, void* into, size_t length, size_t room);
ssize_t __pread_chk(int fd, void* into, size_t length, off_t offset, size_t room);
}

namespace cases {
namespace {

SCENARIO(stdio_streams) {
  FILE* stream = fopen("first", "w+");
  REQUIRE(stream);
  SHOW(fileno(stream));
  fputs("one\ntwo\n", stream);
  GIVES(0, fseek(stream, 4, SEEK_SET));
  GIVES('t', fgetc(stream));
  REQUIRE(freopen("second", "a", stream));
  SHOW(fileno(stream));
  fputs("three", stream);
  // Without a name, libc goes through /proc/self/fd.
  REQUIRE(freopen(nullptr, "r", stream));
  GIVES('t', fgetc(stream));
  GIVES(0, fclose(stream));
  expect_file("first", "one\ntwo\n");
  expect_file("second", "three");
  REQUIRE(!fopen("first", "wx") && errno == EEXIST);
}

SCENARIO(mkstemp_and_remove) {
  char file[] = "file-XXXXXX";
  char directory[] = "directory-XXXXXX";
  const int fd = SHOW(mkstemp(file));
  GIVES(S_IFREG | 0600, status_of(fd).st_mode);
  REQUIRE(mkdtemp(directory));
  GIVES(0, remove(file));
  GIVES(0, remove(directory));
  FAILS(ENOENT, remove(file));
  GIVES(4, write(fd, "kept", 4));
  GIVES(0, status_of(fd).st_nlink);
}

SCENARIO(scandir_nftw_and_realpath) {
  MUST(mkdir("top", 0755));
  MUST(mkdir("top/sub", 0700));
  put("top/sub/file", "text");
  MUST(symlink("sub/file", "top/link"));

  dirent** found = nullptr;
  const int count = MUST(scandir("top", &found, nullptr, alphasort));
  REQUIRE(count == 4);
  for (int i = 0; i < count; ++i) show(found[i]->d_type, found[i]->d_name);

  char resolved[PATH_MAX];
  REQUIRE(realpath("top/./link", resolved));
  REQUIRE(resolved == working_directory() + "/top/sub/file");

  const auto remove_one = [](const char* path, const struct stat*, int, FTW*) {
    return remove(path);
  };
  GIVES(0, nftw("top", remove_one, 4, FTW_DEPTH | FTW_PHYS));
  FAILS(ENOENT, access("top", F_OK));
}

SCENARIO(a_long_listing_is_rewound_and_sought) {
  MUST(mkdir("dir", 0755));
  for (int i = 0; i < 300; ++i) put("dir/" + std::string(200, 'n') + std::to_string(i), "");
  DIR* dir = opendir("dir");
  REQUIRE(dir);
  const auto count_the_rest = [&] {
    std::set<std::string> names;
    while (const dirent* entry = readdir(dir)) REQUIRE(names.insert(entry->d_name).second);
    return std::ssize(names);
  };
  for (int i = 0; i < 200; ++i) REQUIRE(readdir(dir));
  const long position = telldir(dir);
  GIVES(102, count_the_rest());
  seekdir(dir, position);
  GIVES(0, in_child([] {}));
  GIVES(102, count_the_rest());
  put("dir/late", "");
  rewinddir(dir);
  GIVES(303, count_the_rest());
}

SCENARIO(fortified_and_vectored_calls) {
  char left[] = "abc";
  char right[] = "def";
  const iovec parts[] = {{left, 3}, {nullptr, 0}, {right, 3}};
  const int out = SHOW(creat("file", 0640));
  GIVES(6, writev(out, parts, 3));
  GIVES(6, pwritev(out, parts, 3, 3));
  GIVES(3, pwritev2(out, parts, 1, 0, RWF_APPEND));
  FAILS(EBADF, read(out, left, 1));
  expect_file("file", "abcabcdefabc");

  const int in = SHOW(__open_2("file", O_RDONLY));
  GIVES(2, __read_chk(in, left, 2, sizeof left));
  GIVES(6, readv(in, parts, 3));
  expect_text("readv", std::string(left) + right, "cabcde");
  GIVES(4, preadv(in, parts, 3, 8));
  GIVES(1, __pread_chk(SHOW(__openat_2(AT_FDCWD, "file", O_RDONLY)), left, 3, 11, sizeof left));
  GIVES(8, lseek(in, 0, SEEK_CUR));
  FAILS(EBADF, write(in, "x", 1));
  FAILS(EINVAL, pread(in, left, 1, -1));
  FAILS(EINVAL, lseek(in, -13, SEEK_END));
}

SCENARIO(every_stat_agrees) {
  const int fd = create("file", "12345");
  MUST(symlink("file", "link"));
  const struct stat by_descriptor = status_of(fd);
  struct stat by_name{};
  GIVES(0, fstatat(AT_FDCWD, "file", &by_name, 0));
  REQUIRE(by_name.st_ino == by_descriptor.st_ino && by_name.st_size == 5);
  struct statx extended{};
  GIVES(0, statx(AT_FDCWD, "link", AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &extended));
  GIVES(S_IFLNK | 0777, extended.stx_mode);
  GIVES(0, statx(AT_FDCWD, "link", 0, STATX_BASIC_STATS | STATX_MNT_ID, &extended));
  REQUIRE(extended.stx_ino == by_name.st_ino && extended.stx_size == 5);
  SHOW(extended.stx_mask);
  SHOW(extended.stx_mnt_id);
  SHOW(by_name.st_blksize);
  SHOW(by_name.st_blocks);
  FAILS(EINVAL, fstatat(AT_FDCWD, "file", &by_name, 1 << 30));

  // Only the kernel can follow this path.
  struct stat by_kernel{};
  MUST(stat("/proc/self/cwd/file", &by_kernel));
  REQUIRE(by_kernel.st_dev == by_name.st_dev && by_kernel.st_ino == by_name.st_ino);
  REQUIRE(by_kernel.st_mtim.tv_nsec == by_name.st_mtim.tv_nsec);
}

SCENARIO(openat2_and_renameat2) {
  put("a", "A");
  put("b", "B");
  FAILS(EEXIST, renameat2(AT_FDCWD, "a", AT_FDCWD, "b", RENAME_NOREPLACE));
  GIVES(0, renameat2(AT_FDCWD, "a", AT_FDCWD, "b", RENAME_EXCHANGE));
  FAILS(ENOENT, renameat2(AT_FDCWD, "a", AT_FDCWD, "c", RENAME_EXCHANGE));
  expect_file("a", "B");

  MUST(mkdir("dir", 0755));
  put("dir/file", "inside");
  MUST(symlink("file", "dir/link"));
  const int dir = MUST(open("dir", O_RDONLY | O_DIRECTORY));
  const open_how how{.flags = O_RDONLY, .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
  expect_text("file", read_up_to(SHOW(syscall(SYS_openat2, dir, "file", &how, sizeof how)), 9),
              "inside");
  FAILS(ELOOP, syscall(SYS_openat2, dir, "link", &how, sizeof how));
  FAILS(EXDEV, syscall(SYS_openat2, dir, "../a", &how, sizeof how));
}

SCENARIO(libcs_syscall_function) {
  const int fd = create("file", "a");
  GIVES(1, syscall(SYS_write, fd, "b", 1));
  write_all(fd, "c");
  GIVES(0, syscall(SYS_close, fd));
  FAILS(EBADF, write(fd, "x", 1));
  GIVES(fd, syscall(SYS_open, "file", O_RDONLY));
  expect_text("file", read_up_to(fd, 9), "abc");
}

SCENARIO(a_child_with_system_calls_of_its_own) {
  put("other", "");
  GIVES(0, shell("own_calls"));
  expect_file("own", "abcd");
}

SCENARIO(static_and_32_bit_children) {
  for (const std::string program : {"greet_static", "greet_32"}) {
    const int output = create(program + ".out", "before\n");
    put(program + ".named", "");
    const int code = in_child([&] {
      MUST(dup2(output, STDOUT_FILENO));
      MUST(execlp(program.c_str(), "greet", (program + ".named").c_str(), nullptr));
    });
    GIVES(0, code);
    write_all(output, "after\n");
    expect_file(program + ".out", "before\ninherited\nafter\n");
    expect_file(program + ".named", "named\n");
  }
}

SCENARIO(attributes_through_a_descriptor) {
  const int fd = create("file", "text");
  const timespec times[] = {{1000, 1}, {2000, 2}};
  GIVES(0, futimens(fd, times));
  GIVES(2000, status_of(fd).st_mtim.tv_sec);
  GIVES(1, status_of(fd).st_atim.tv_nsec);
  GIVES(0, fchmod(fd, 0600));
  GIVES(0, ftruncate(fd, 2));
  REQUIRE(status_of(fd).st_mtim.tv_sec > 2000);
  GIVES(0, fsync(fd));
  char value[16];
  FAILS(ENODATA, fgetxattr(fd, "user.key", value, sizeof value));
  GIVES(0, fsetxattr(fd, "user.key", "value", 5, XATTR_CREATE));
  GIVES(5, fgetxattr(fd, "user.key", nullptr, 0));
  FAILS(ERANGE, fgetxattr(fd, "user.key", value, 2));
  GIVES(9, flistxattr(fd, value, sizeof value));
  GIVES(0, fallocate(fd, 0, 0, 100));
  REQUIRE(show_status("file").st_size == 100);
}

SCENARIO(copies_in_the_kernel) {
  const int from = create("from", "0123456789");
  const int to = create("to", ">");
  MUST(lseek(from, 2, SEEK_SET));
  GIVES(3, copy_file_range(from, nullptr, to, nullptr, 3, 0));
  GIVES(5, lseek(from, 0, SEEK_CUR));
  const int sent = create("sent", ">");
  GIVES(5, sendfile(sent, from, nullptr, 99));
  int ends[2];
  MUST(pipe(ends));
  off_t offset = 1;
  GIVES(3, splice(create("spliced", "abcd"), &offset, ends[1], nullptr, 9, 0));
  expect_text("pipe", read_up_to(ends[0], 9), "bcd");
  write_all(to, "<");
  expect_file("to", ">234<");
  expect_file("sent", ">56789");
}

SCENARIO(asynchronous_io) {
  char text[] = "posix";
  aiocb request{};
  request.aio_fildes = create("posix", ">");
  request.aio_buf = text;
  request.aio_nbytes = 5;
  request.aio_offset = 1;
  MUST(aio_write(&request));
  const aiocb* const requests[] = {&request};
  MUST(aio_suspend(requests, 1, nullptr));
  GIVES(5, aio_return(&request));
  expect_file("posix", ">posix");

  // Here the descriptor is inside a structure.
  aio_context_t context = 0;
  MUST(syscall(SYS_io_setup, 1, &context));
  iocb block{};
  block.aio_lio_opcode = IOCB_CMD_PREAD;
  block.aio_fildes = create("linux", "linux");
  block.aio_buf = reinterpret_cast<uintptr_t>(text);
  block.aio_nbytes = 5;
  iocb* blocks[] = {&block};
  GIVES(1, syscall(SYS_io_submit, context, 1, blocks));
  io_event event{};
  GIVES(1, syscall(SYS_io_getevents, context, 1, 1, &event, nullptr));
  expect_text("read", text, "linux");
}

SCENARIO(proc_self_fd) {
  const auto handle = [](int fd) { return "/proc/self/fd/" + std::to_string(fd); };
  char target[PATH_MAX] = {};
  MUST(readlink(handle(create("named")).c_str(), target, sizeof target - 1));
  REQUIRE(target == working_directory() + "/named");

  const int unlinked = create("unlinked", "still here");
  MUST(unlink("unlinked"));
  expect_file(handle(unlinked), "still here");
  expect_file("/dev/fd/" + std::to_string(create("by-dev", "also")), "also");

  const int unnamed = SHOW(open(".", O_TMPFILE | O_RDWR, 0600));
  write_all(unnamed, "late name");
  GIVES(0, linkat(AT_FDCWD, handle(unnamed).c_str(), AT_FDCWD, "late", AT_SYMLINK_FOLLOW));
  expect_file("late", "late name");
}

SCENARIO(bad_pointers) {
  void* bad = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  auto next = [count = 0]() mutable { return create(std::to_string(++count), "text"); };
  FAILS(EFAULT, write(next(), bad, 4));
  FAILS(EFAULT, pread(next(), bad, 4, 0));
  FAILS(EFAULT, writev(next(), static_cast<iovec*>(bad), 1));
  FAILS(EFAULT, syscall(SYS_fstat, next(), bad));
  FAILS(EFAULT, open(static_cast<char*>(bad), O_RDONLY));
  FAILS(EFAULT, syscall(SYS_unlink, nullptr));
  put("file", "");
  FAILS(EFAULT, stat("file", static_cast<struct stat*>(bad)));
  expect_file("1", "text");
}

}  // namespace
}  // namespace cases
