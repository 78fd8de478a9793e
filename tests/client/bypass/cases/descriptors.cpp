// Descriptors that are duplicated, inherited, passed on and mapped.

#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "client/bypass/cases/scenario.h"

namespace cases {
namespace {

SCENARIO(duplicates_share_an_offset) {
  std::array order = {0, 1, 2, 3, 4};
  for (int round = 0; round < 5; ++round) {
    const std::string name = std::to_string(round);
    const int fd = create(name);
    const std::array fds = {fd, SHOW(dup(fd)), SHOW(dup2(fd, 20)), SHOW(dup3(fd, 21, O_CLOEXEC)),
                            SHOW(fcntl(fd, F_DUPFD, 20))};
    for (const int index : order) {
      write_all(fds[index], "ab");
      MUST(close(fds[index]));
    }
    expect_file(name, "ababababab");
    std::rotate(order.begin(), order.begin() + 1, order.end());
  }
}

SCENARIO(the_lowest_free_number_is_used) {
  const int first = SHOW(create("first"));
  GIVES(first + 1, open("/dev/null", O_RDONLY));
  GIVES(first + 2, create("second"));
  MUST(close(first));
  FAILS(EBADF, close(first));
  FAILS(EBADF, fcntl(first, F_GETFD));
  FAILS(ENOENT, open("missing", O_RDONLY));
  GIVES(first, open("/dev/zero", O_RDONLY));
  expect_text("zero", read_up_to(first, 1), std::string(1, '\0'));
  GIVES(first + 2, dup2(first + 1, first + 2));
  FAILS(EBADF, write(first + 2, "x", 1));
  MUST(close(STDIN_FILENO));
  GIVES(STDIN_FILENO, create("third"));
}

SCENARIO(flags_of_descriptors) {
  const int closed = MUST(open("closed", O_RDWR | O_CREAT | O_CLOEXEC, 0644));
  const int kept = MUST(dup2(closed, 8));
  GIVES(FD_CLOEXEC, fcntl(closed, F_GETFD));
  GIVES(0, fcntl(kept, F_GETFD));
  GIVES(FD_CLOEXEC, fcntl(MUST(fcntl(kept, F_DUPFD_CLOEXEC, 9)), F_GETFD));
  GIVES(closed, dup2(closed, closed));
  FAILS(EINVAL, dup3(closed, closed, 0));
  SHOW(fcntl(closed, F_GETFL));
  write_all(closed, "a");
  MUST(fcntl(closed, F_SETFL, O_APPEND));
  REQUIRE(SHOW(fcntl(kept, F_GETFL)) & O_APPEND);
  MUST(lseek(kept, 0, SEEK_SET));
  write_all(kept, "b");
  GIVES(0, shell("printf c >&8; test ! -e /dev/fd/9"));
  expect_file("closed", "abc");

  pollfd ready{.fd = create("polled"), .events = POLLIN | POLLOUT};
  GIVES(1, poll(&ready, 1, 0));
  GIVES(POLLIN | POLLOUT, ready.revents);
}

// bash reads its script from descriptor 255.
SCENARIO(a_shell_takes_descriptors) {
  put("script", R"(
    echo first >early
    exec 3>f3 4>f4 5>f5 6>f6 7>f7 8>f8 9>f9
    for n in 3 4 5 6 7 8 9; do echo $n >&$n; done
    exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
    cat early f3 f4 f5 f6 f7 f8 f9 >all)");
  GIVES(0, shell("bash -e script"));
  expect_file("all", "first\n3\n4\n5\n6\n7\n8\n9\n");
}

SCENARIO(every_descriptor_is_closed_or_taken) {
  const int kept = create("kept", "a");
  const int lost = create("lost", "a");
  GIVES(0, close_range(lost, ~0U, 0));
  FAILS(EBADF, write(lost, "x", 1));
  write_all(kept, "b");
  put("after-range", "text");
  for (int fd = kept + 1; fd < 1024; ++fd) REQUIRE(close(fd) < 0 && errno == EBADF);
  write_all(kept, "c");
  const int null = MUST(open("/dev/null", O_RDONLY));
  for (int fd = null + 1; fd < 1024; ++fd) MUST(dup2(null, fd));
  write_all(kept, "d");
  closefrom(kept);
  expect_file("kept", "abcd");
  expect_file("lost", "a");
  expect_file("after-range", "text");
}

// Has another program write "child" to `fd`, between two writes of ours.
void expect_inherited(int fd, char* const* environment = environ) {
  write_all(fd, "<");
  const int code = in_child([&] {
    MUST(dup2(fd, STDOUT_FILENO));
    MUST(execle("/bin/sh", "sh", "-c", "printf child", nullptr, environment));
  });
  GIVES(0, code);
  write_all(fd, ">");
  MUST(lseek(fd, 0, SEEK_SET));
  expect_text("inherited", read_up_to(fd, 99), "<child>");
}

SCENARIO(redirection_across_exec) {
  expect_inherited(create("ordinary"));
  expect_inherited(create("read-only", "", 0444));
  expect_inherited(create("closed-to-all", "", 0));

  const int renamed = create("old");
  MUST(rename("old", "new"));
  put("old", "another");
  expect_inherited(renamed);
  expect_file("old", "another");

  const int unlinked = create("unlinked");
  MUST(unlink("unlinked"));
  expect_inherited(unlinked);

  char* const nothing[] = {nullptr};
  expect_inherited(create("no-environment"), nothing);
}

SCENARIO(exec_without_a_fork) {
  put("first", "");
  const int code = in_child([] {
    const int input = create("input", "skipped, copied");
    MUST(lseek(input, 9, SEEK_SET));
    MUST(dup2(input, STDIN_FILENO));
    MUST(dup2(create("output", "kept, "), STDOUT_FILENO));
    clearenv();
    MUST(execl("/bin/cat", "cat", nullptr));
  });
  GIVES(0, code);
  expect_file("output", "kept, copied");
}

SCENARIO(an_exec_that_fails) {
  const int fd = MUST(open("file", O_RDWR | O_CREAT | O_CLOEXEC, 0644));
  write_all(fd, "a");
  FAILS(ENOENT, execl("missing", "missing", nullptr));
  FAILS(EACCES, execl("file", "file", nullptr));
  write_all(fd, "b");
  GIVES(FD_CLOEXEC, fcntl(fd, F_GETFD));
  GIVES(fd + 1, create("later"));
  expect_file("file", "ab");
}

SCENARIO(both_sides_of_a_fork_go_on) {
  const int shared = create("shared", "a");
  const auto make_files = [](const std::string& prefix) {
    for (int i = 0; i < 100; ++i) put(prefix + std::to_string(i), prefix);
    for (int i = 0; i < 100; ++i) REQUIRE(contents(prefix + std::to_string(i)) == prefix);
  };
  const pid_t child = start([&] {
    make_files("child");
    write_all(shared, "b");
    MUST(close(shared));
  });
  make_files("parent");
  GIVES(0, finish(child));
  write_all(shared, "c");
  expect_file("shared", "abc");
  expect_file("child99", "child");
}

SCENARIO(a_vfork_child_rearranges_descriptors) {
  const int first = create("first", "1");
  const int second = create("second", "2");
  const pid_t child = vfork();
  if (child == 0) {
    dup2(first, STDOUT_FILENO);
    close(first);
    dup2(open("third", O_RDWR | O_CREAT, 0644), second);
    umask(077);
    execl("/bin/sh", "sh", "-c", "printf child", nullptr);
    _exit(127);
  }
  GIVES(0, finish(child));
  write_all(first, "1");
  write_all(second, "2");
  expect_file("first", "1child1");
  expect_file("second", "22");
  expect_file("third", "");
  GIVES(S_IFREG | 0644, status_of(create("fourth")).st_mode);
}

SCENARIO(posix_spawn_rearranges_descriptors) {
  MUST(mkdir("dir", 0755));
  const int fd = create("file", "<");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, 3);
  posix_spawn_file_actions_addchdir_np(&actions, "dir");
  posix_spawn_file_actions_addopen(&actions, 7, "opened", O_WRONLY | O_CREAT, 0644);
  const char* const words[] = {"sh", "-c", "printf child; printf seven >&7", nullptr};
  pid_t child = 0;
  GIVES(0, posix_spawnp(&child, "sh", &actions, nullptr, const_cast<char**>(words), environ));
  GIVES(0, finish(child));
  write_all(fd, ">");
  expect_file("file", "<child>");
  expect_file("dir/opened", "seven");
}

SCENARIO(a_descriptor_is_passed_over_a_socket) {
  int ends[2];
  MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
  const int sent = create("file", "a");
  struct {
    size_t length = CMSG_LEN(sizeof(int));
    int level = SOL_SOCKET;
    int type = SCM_RIGHTS;
    int fd = -1;
  } rights{.fd = sent};
  msghdr message{.msg_control = &rights, .msg_controllen = sizeof rights};
  MUST(sendmsg(ends[0], &message, 0));
  MUST(recvmsg(ends[1], &message, 0));
  REQUIRE(SHOW(rights.fd) != sent);
  write_all(rights.fd, "b");
  write_all(sent, "c");
  expect_file("file", "abc");
}

char* map_shared(int fd, size_t length) {
  void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  REQUIRE(memory != MAP_FAILED);
  return static_cast<char*>(memory);
}

SCENARIO(writes_and_mappings_see_each_other) {
  for (const mode_t mode : {0644, 0444}) {
    const std::string name = std::to_string(mode);
    const int writer = create(name, "abcd", mode);
    const int reader = MUST(open(name.c_str(), O_RDONLY));
    expect_text("read before", read_up_to(reader, 1), "a");
    char* memory = map_shared(writer, 4);
    expect_text("mapped", {memory, 4}, "abcd");
    memory[1] = 'B';
    expect_text("read after", read_up_to(reader, 1), "B");
    GIVES(1, pwrite(writer, "C", 1, 2));
    expect_text("mapped", {memory, 4}, "aBCd");
    MUST(close(writer));
    memory[3] = 'D';
    expect_file(name, "aBCD");
    MUST(munmap(memory, 4));
  }
  const int unlinked = create("unlinked", "gone");
  MUST(unlink("unlinked"));
  expect_text("unlinked", {map_shared(unlinked, 4), 4}, "gone");
}

SCENARIO(a_program_is_written_and_run) {
  put("script", "#!/bin/sh\nexit 7\n", 0755);
  GIVES(7, shell("./script"));
  const int fd = create("program", contents("/bin/false"), 0755);
  FAILS(ETXTBSY, execl("program", "false", nullptr));
  MUST(close(fd));
  GIVES(1, shell("./program"));
}

}  // namespace
}  // namespace cases
