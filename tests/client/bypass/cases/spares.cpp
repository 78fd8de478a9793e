// Descriptors that the process has closed, and that the library may keep for the next open.

#include <poll.h>
#include <sys/resource.h>

#include "client/bypass/cases/scenario.h"

namespace cases {
namespace {

int just_closed() {
  static int count = 0;
  const int fd = create("file " + std::to_string(count++));
  MUST(close(fd));
  return fd;
}

SCENARIO(a_closed_descriptor_is_closed_for_every_call) {
  struct stat status{};
  char byte = 0;
  FAILS(EBADF, close(just_closed()));
  FAILS(EBADF, fstat(just_closed(), &status));
  FAILS(EBADF, read(just_closed(), &byte, 1));
  FAILS(EBADF, fcntl(just_closed(), F_GETFD));
  FAILS(EBADF, dup(just_closed()));
  FAILS(EBADF, fchdir(just_closed()));
  FAILS(EBADF, openat(just_closed(), "file 0", O_RDONLY));
  FAILS(EBADF, renameat(AT_FDCWD, "file 0", just_closed(), "moved"));
  FAILS(EBADF, copy_file_range(just_closed(), nullptr, STDOUT_FILENO, nullptr, 1, 0));
  FAILS(ENOENT, chmod(("/proc/self/fd/" + std::to_string(just_closed())).c_str(), 0700));
  pollfd closed{.fd = just_closed()};
  GIVES(1, poll(&closed, 1, 0));
  GIVES(POLLNVAL, closed.revents);
}

SCENARIO(closed_numbers_are_used_again_lowest_first) {
  const int elsewhere = MUST(open("/dev/null", O_RDONLY));
  const int first = create("first");
  const int second = create("second");
  MUST(close(second));
  MUST(close(first));
  GIVES(first, create("third"));
  GIVES(second, dup(first));
  MUST(close(second));
  MUST(close(elsewhere));
  GIVES(elsewhere, create("fourth"));
  GIVES(second, open("/dev/null", O_RDONLY));
  const int closed = just_closed();
  int ends[2];
  MUST(pipe(ends));
  GIVES(closed, ends[0]);
}

SCENARIO(a_number_that_is_used_again_keeps_nothing) {
  MUST(close(MUST(open("first", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644))));
  const int fd = create("second", "text");
  GIVES(0, fcntl(fd, F_GETFD));
  GIVES(O_RDWR, fcntl(fd, F_GETFL) & (O_ACCMODE | O_APPEND));
  GIVES(0, shell("echo more >&" + std::to_string(fd)));
  expect_file("second", "textmore\n");
  expect_file("first", "");
}

SCENARIO(a_closed_descriptor_does_not_count_against_the_limit) {
  MUST(mkdir("dir", 0755));
  const int dir = MUST(open("dir", O_RDONLY | O_DIRECTORY));
  const int last = just_closed();
  rlimit limit{};
  MUST(getrlimit(RLIMIT_NOFILE, &limit));
  limit.rlim_cur = last + 1;
  MUST(setrlimit(RLIMIT_NOFILE, &limit));
  just_closed();
  GIVES(last, openat(dir, "inner", O_WRONLY | O_CREAT, 0644));
  FAILS(EMFILE, open("too many", O_WRONLY | O_CREAT, 0644));
  MUST(close(last));
  GIVES(last, open("/dev/null", O_RDONLY));
}

}  // namespace
}  // namespace cases
