// Calls that come at a bad moment, all at once, or never finish.

#include <pthread.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/time.h>

#include <atomic>
#include <csetjmp>
#include <thread>
#include <vector>

#include "client/bypass/cases/scenario.h"

namespace cases {
namespace {

// Makes, reads, renames and removes files that are nobody else's.
void churn(const std::string& name, int rounds) {
  for (int i = 0; i < rounds; ++i) {
    const std::string text = name + std::to_string(i);
    put(name, text);
    MUST(rename(name.c_str(), text.c_str()));
    REQUIRE(contents(text) == text);
    MUST(unlink(text.c_str()));
  }
}

SCENARIO(threads_share_a_descriptor) {
  const int shared = create("shared");
  std::vector<std::thread> threads;
  for (const char* name : {"a", "b", "c", "d", "e", "f"}) {
    threads.emplace_back([=] {
      churn(name, 20);
      for (int i = 0; i < 100; ++i) write_all(shared, "0123456789");
    });
  }
  for (std::thread& thread : threads) thread.join();
  GIVES(6000, lseek(shared, 0, SEEK_CUR));
  GIVES(6000, status_of(shared).st_size);
}

SCENARIO(a_fork_while_threads_are_in_calls) {
  std::atomic<bool> stop = false;
  std::thread thread([&] {
    while (!stop) churn("thread", 1);
  });
  for (int i = 0; i < 10; ++i) GIVES(0, in_child([] { churn("child", 1); }));
  stop = true;
  thread.join();
}

SCENARIO(threads_are_cancelled_in_calls) {
  int fd = create("file", "text");
  const auto write_forever = [](void* file) -> void* {
    for (;;) REQUIRE(pwrite(*static_cast<int*>(file), "text", 4, 0) == 4);
  };
  for (int round = 0; round < 20; ++round) {
    pthread_t thread{};
    REQUIRE(pthread_create(&thread, nullptr, write_forever, &fd) == 0);
    usleep(50 * round);
    pthread_cancel(thread);
    void* result = nullptr;
    REQUIRE(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
  }
  write_all(fd, "!");
  expect_file("file", "text!");
}

// Calls `handler` once, in a moment.
void interrupt_soon(void (*handler)(int)) {
  signal(SIGALRM, handler);
  const itimerval once{.it_value = {.tv_usec = 300}};
  MUST(setitimer(ITIMER_REAL, &once, nullptr));
}

SCENARIO(a_signal_handler_makes_file_calls) {
  static const int stream = create("stream");
  static std::atomic<int> handled = 0;
  const auto handler = [](int) {
    const int fd = MUST(open("log", O_WRONLY | O_CREAT | O_APPEND, 0644));
    REQUIRE(write(fd, "!", 1) == 1 && close(fd) == 0 && write(stream, "h", 1) == 1);
    ++handled;
  };
  off_t written = 0;
  for (int round = 0; round < 50; ++round) {
    interrupt_soon(handler);
    for (; handled == round; ++written) write_all(stream, "m");
  }
  REQUIRE(status_of(stream).st_size == written + 50);
  expect_file("log", std::string(50, '!'));
  MUST(unlink("stream"));
}

SCENARIO(a_signal_handler_jumps_out_of_writes) {
  static sigjmp_buf landing;
  static const int stream = create("stream");
  static int jumps = 0;
  sigsetjmp(landing, 1);
  if (jumps++ < 50) {
    interrupt_soon([](int) { siglongjmp(landing, 1); });
    for (;;) REQUIRE(write(stream, "0123456789", 10) == 10);
  }
  // Each write happened or did not, and the offset knows which.
  const off_t size = status_of(stream).st_size;
  REQUIRE(size % 10 == 0 && lseek(stream, 0, SEEK_CUR) == size);
  REQUIRE(contents("stream").find('\0') == std::string::npos);
  MUST(unlink("stream"));
  put("after", "works");
  expect_file("after", "works");
}

int lifelong = -1;

// The loader calls this before any library's constructor.
void before_constructors(int argc, char** argv, char**) {
  if (argc != 2 || strcmp(argv[1], "write_from_start_to_end") != 0) return;
  lifelong = open("lifelong", O_RDWR | O_CREAT, 0644);
  REQUIRE(write(lifelong, "preinit ", 8) == 8);
}
[[gnu::used, gnu::section(".preinit_array")]] const auto kPreinit = &before_constructors;

[[gnu::destructor]] void after_main() {
  if (lifelong < 0) return;
  write_all(lifelong, "destructor");
  put("last", "words");
}

ROLE(write_from_start_to_end) {
  write_all(lifelong, "main ");
  atexit([] { write_all(lifelong, "atexit "); });
  fputs("flushed by exit", fopen("buffered", "w"));
}

SCENARIO(calls_before_constructors_and_during_exit) {
  GIVES(0, shell("cases write_from_start_to_end"));
  expect_file("lifelong", "preinit main atexit destructor");
  expect_file("last", "words");
  expect_file("buffered", "flushed by exit");
}

SCENARIO(more_clients_than_cores) {
  std::vector<pid_t> children(4 * std::min(std::thread::hardware_concurrency(), 16U) + 8);
  for (pid_t& child : children) {
    child = start([] { churn(std::to_string(getpid()) + "-", 15); });
  }
  for (const pid_t child : children) GIVES(0, finish(child));
}

SCENARIO(two_thousand_short_processes) {
  put("tally", "");
  for (int i = 0; i < 2000; ++i) {
    REQUIRE(in_child([] { _exit(write(open("tally", O_WRONLY | O_APPEND), "x", 1) != 1); }) == 0);
  }
  REQUIRE(show_status("tally").st_size == 2000);
}

SCENARIO(clients_are_killed_in_calls) {
  const std::string block(4096, 'x');
  for (int round = 0; round < 10; ++round) {
    int ready[2];
    MUST(pipe(ready));
    const pid_t child = start([&] {
      MUST(flock(create("lock"), LOCK_EX));
      const int fd = create("stream");
      write_all(ready[1], "!");
      for (;;) write_all(fd, block);
    });
    close(ready[1]);
    REQUIRE(read_up_to(ready[0], 1) == "!");
    usleep(100 * round);
    kill(child, SIGKILL);
    GIVES(128 + SIGKILL, finish(child));
    REQUIRE(contents("stream").find_first_not_of('x') == std::string::npos);
    GIVES(0, flock(MUST(open("lock", O_RDONLY)), LOCK_EX));
    MUST(unlink("lock"));
    MUST(unlink("stream"));
  }
}

ENDING(the_server_is_killed_in_a_call) {
  REQUIRE(getenv("SERVER_PID"));
  const pid_t server = std::stoi(getenv("SERVER_PID"));
  const int fd = create("file", "text");
  MUST(kill(server, SIGSTOP));
  std::thread killer([=] {
    usleep(100'000);
    MUST(kill(server, SIGKILL));
  });
  // It may answer a few more before it stops.
  for (int i = 0; mkdir(std::to_string(i).c_str(), 0755) == 0;) ++i;
  REQUIRE(errno == ECONNABORTED || errno == ENOTCONN);
  killer.join();
  FAILS(ENOTCONN, open("new", O_RDWR | O_CREAT, 0644));
  FAILS(ENOTCONN, write(fd, "x", 1));
}

// Moves out of the mount, so that only open files keep it busy. Returns the mountpoint.
std::string leave_the_mount() {
  const std::string inside = working_directory();
  MUST(chdir("/"));
  return inside.substr(0, inside.rfind('/'));
}

ENDING(an_open_file_prevents_an_unmount) {
  needs_root();
  const std::string mountpoint = leave_the_mount();
  const std::string path = mountpoint + "/file";
  const int fd = create(path, "a");
  FAILS(EBUSY, umount(mountpoint.c_str()));
  write_all(fd, "b");
  expect_text("file", contents(path), "ab");
  MUST(close(fd));
  GIVES(0, umount(mountpoint.c_str()));
  FAILS(ENOENT, open(path.c_str(), O_RDWR));
}

ENDING(another_process_cannot_unmount_under_an_open_file) {
  needs_root();
  const std::string mountpoint = leave_the_mount();
  setenv("MOUNTPOINT", mountpoint.c_str(), 1);
  PlainShell plain;
  const int fd = create(mountpoint + "/file", "a");
  plain.run("umount $MOUNTPOINT 2>/dev/null", "failed");
  write_all(fd, "b");
  MUST(close(fd));
  plain.run("umount $MOUNTPOINT");
  FAILS(ENOENT, open((mountpoint + "/file").c_str(), O_RDWR));
}

ENDING(an_open_file_outlives_a_lazy_unmount) {
  needs_root();
  const std::string mountpoint = leave_the_mount();
  setenv("MOUNTPOINT", mountpoint.c_str(), 1);
  PlainShell plain;
  const int fd = create(mountpoint + "/file", "a");
  plain.run("umount --lazy $MOUNTPOINT");
  FAILS(ENOENT, open((mountpoint + "/file").c_str(), O_RDWR));
  write_all(fd, "b");
  GIVES(0, in_child([&] { write_all(fd, "c"); }));
  MUST(lseek(fd, 0, SEEK_SET));
  expect_text("file", read_up_to(fd, 9), "abc");
}

SCENARIO(handlers_outlast_a_spawn_after_the_bypass_has_ended) {
  static volatile sig_atomic_t caught = 0;
  put("file", "text");
  std::signal(SIGUSR1, [](int /*signal*/) { caught = 1; });
  MUST(inotify_add_watch(MUST(inotify_init()), ".", IN_CREATE));
  REQUIRE(std::system("true") == 0);
  std::raise(SIGUSR1);
  GIVES(1, caught);
}

SCENARIO(null_pointers_are_legal_with_all_signals_blocked) {
  const int other = MUST(memfd_create("other", 0));
  const int file = create("file", "text");
  sigset_t all;
  sigfillset(&all);
  MUST(sigprocmask(SIG_BLOCK, &all, nullptr));
  GIVES(0, futimens(other, nullptr));
  write_all(file, "more");
  pid_t child = 0;
  char* const words[] = {const_cast<char*>("true"), nullptr};
  GIVES(0, posix_spawn(&child, "/bin/true", nullptr, nullptr, words, nullptr));
  GIVES(0, finish(child));
}

}  // namespace
}  // namespace cases
