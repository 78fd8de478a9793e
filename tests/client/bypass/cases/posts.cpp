// Changes that the process does not wait for. Nobody may be able to tell.

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <ctime>

#include "client/bypass/cases/scenario.h"

namespace cases {
namespace {

std::string write_records(int fd, int count, char letter) {
  std::string all;
  for (int i = 0; i < count; ++i) {
    const std::string record = letter + std::to_string(i) + ";";
    write_all(fd, record);
    all += record;
  }
  return all;
}

int64_t nanoseconds_of(timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

int64_t nanoseconds_now(clockid_t clock) {
  timespec now{};
  MUST(clock_gettime(clock, &now));
  return nanoseconds_of(now);
}

SCENARIO(posts_show_through_the_kernel_at_once) {
  PlainShell plain;
  const int fd = create("file");
  const std::string text = write_records(fd, 5, 'a');
  MUST(fchmod(fd, 0400));
  write_all(fd, "end");
  const timespec times[]{{1, 0}, {2, 0}};
  MUST(futimens(fd, times));
  plain.run("stat -c '%a %Y %s' file; cat file", "400 2 18\n" + text + "end");
}

SCENARIO(posts_show_to_their_own_process) {
  const int fd = create("file");
  const int reader = MUST(open("file", O_RDONLY));
  std::string text;
  for (const int count : {1, 3, 200}) {
    show_status("file");
    const std::string more = write_records(fd, count, 'a');
    text += more;
    GIVES(std::ssize(text), lseek(fd, 0, SEEK_END));
    GIVES(std::ssize(text), show_status("file").st_size);
    REQUIRE(read_up_to(reader, 4096) == more);
    MUST(pwrite(fd, "Z", 1, 0));
    text[0] = 'Z';
    REQUIRE(contents("file") == text);
  }
}

// The two take turns through shared memory, since a call to the kernel might refresh a cache.
SCENARIO(posts_show_to_another_process_that_has_cached_the_file) {
  constexpr int kTurns = 40;
  auto* turn = static_cast<std::atomic<int>*>(
      mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const auto await_turn = [&](int number) {
    while (*turn != number) usleep(50);
  };
  const pid_t watcher = start([&] {
    await_turn(1);
    const int fd = MUST(open("file", O_RDONLY));
    for (int i = 1; i <= kTurns; *turn = 2 * i++) {
      await_turn(2 * i - 1);
      struct stat by_name{};
      MUST(stat("file", &by_name));
      const bool is_fresh = by_name.st_size == 2 * i && read_up_to(fd, 9) == "ab";
      if (!is_fresh) show_text("out of date in turn", std::to_string(i));
    }
  });
  const int fd = create("file");
  for (int i = 1; i <= kTurns; await_turn(2 * i++)) {
    write_all(fd, "a");
    write_all(fd, "b");
    *turn = 2 * i - 1;
  }
  GIVES(0, finish(watcher));
}

SCENARIO(posts_outlive_their_process) {
  for (const char* name : {"killed", "exited"}) {
    SHOW(in_child([&] {
      write_records(create(name), 3, 'a');
      if (name[0] == 'k') raise(SIGKILL);
      _exit(0);
    }));
    expect_file(name, "a0;a1;a2;");
  }
}

SCENARIO(posted_appends_of_two_processes_all_land) {
  constexpr int kRecords = 500;
  const auto append = [](char letter) {
    return start([=] {
      const int fd = MUST(open("log", O_WRONLY | O_CREAT | O_APPEND, 0644));
      for (int i = 0; i < kRecords; ++i) write_all(fd, std::string(3, letter));
    });
  };
  for (const pid_t child : {append('a'), append('b')}) GIVES(0, finish(child));
  const std::string log = contents("log");
  GIVES(3 * kRecords, std::ranges::count(log, 'a'));
  GIVES(3 * kRecords, std::ranges::count(log, 'b'));
  MUST(unlink("log"));  // Its order differs from run to run.
}

SCENARIO(a_post_has_the_time_of_its_call) {
  constexpr int64_t kSlack = 2'000'000;
  const int fd = create("file", "first");
  const int64_t before = nanoseconds_now(CLOCK_REALTIME_COARSE);
  write_all(fd, "second");
  const int64_t after = nanoseconds_now(CLOCK_REALTIME);
  usleep(30'000);
  const int64_t modified = nanoseconds_of(status_of(fd).st_mtim);
  REQUIRE(modified >= before - kSlack && modified <= after + kSlack);
}

// Writes until it is refused, prints why, and requires that all that was accepted is there.
ROLE(fill_a_file) {
  const std::string record(3000, 'x');
  const int fd = create("filler");
  off_t accepted = 0;
  for (ssize_t count = 0; count >= 0; count = write(fd, record.data(), record.size())) {
    accepted += count;
  }
  show_text("refused", strerrorname_np(errno));
  MUST(fsync(fd));
  REQUIRE(status_of(fd).st_size == accepted);
  MUST(close(fd));
}

// These need a file whose first page is damaged, so that a write to part of it must fail.
int write_into_damage() {
  const int fd = MUST(open("damaged", O_WRONLY));
  if (write(fd, "x", 1) < 0) show_text("write", strerrorname_np(errno));
  return fd;
}

ROLE(sync_a_lost_write) { SHOW(fsync(write_into_damage())); }

ROLE(close_after_a_lost_write) { SHOW(close(write_into_damage())); }

ROLE(sync_a_lost_write_in_a_child) {
  const int fd = write_into_damage();
  in_child([&] { SHOW(fsync(fd)); });
}

}  // namespace
}  // namespace cases
