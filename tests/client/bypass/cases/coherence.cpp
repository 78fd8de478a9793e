// This process beside others that use the plain mount.

#include <sys/file.h>

#include "client/bypass/cases/scenario.h"

namespace cases {
namespace {

SCENARIO(the_kernel_sees_new_names) {
  PlainShell plain;
  plain.run("ls; test ! -e file -a ! -e dir -a ! -e moved -a ! -e link");
  put("file", "text");
  MUST(mkdir("dir", 0755));
  MUST(symlink("file", "link"));
  plain.run("echo *; stat -c %h .; cat link", "dir file link\n3\ntext");
  plain.run("ls dir; test ! -e dir/inner");
  put("dir/inner", "inner");
  put("temporary", "replaced");
  MUST(rename("temporary", "file"));
  plain.run("cat file dir/inner", "replacedinner");
  MUST(rename("dir", "moved"));
  MUST(unlink("link"));
  plain.run("test ! -e dir -a ! -L link && echo * moved/*", "file moved moved/inner");
}

SCENARIO(the_kernel_sees_changes_to_an_open_file) {
  PlainShell plain;
  const int fd = create("file", "abc");
  plain.run("exec 7<file; cat file; stat -c ' %s %a' file", "abc 3 644");
  MUST(pwrite(fd, "B", 1, 1));
  plain.run("cat file", "aBc");
  write_all(fd, "def");
  plain.run("stat -c %s file; cat <&7", "6\naBcdef");
  MUST(ftruncate(fd, 2));
  MUST(fchmod(fd, 0600));
  plain.run("cat file; stat -c ' %s %a' file", "aB 2 600");
  MUST(link("file", "second"));
  plain.run("stat -c %h file", "2");
  MUST(unlink("file"));
  MUST(unlink("second"));
  MUST(close(fd));
  plain.run("cat /dev/fd/7; stat -Lc ' %h' /dev/fd/7", "aB 0");
}

SCENARIO(changes_through_the_kernel_are_seen) {
  PlainShell plain;
  FAILS(ENOENT, access("new", F_OK));
  put("file", "abc");
  const int fd = MUST(open("file", O_RDONLY));
  expect_text("start", read_up_to(fd, 1), "a");
  plain.run("printf new >new; printf ABCDE 1<>file; chmod 600 file");
  expect_file("new", "new");
  expect_text("rest", read_up_to(fd, 9), "BCDE");
  GIVES(S_IFREG | 0600, status_of(fd).st_mode);
  plain.run("rm file");
  FAILS(ENOENT, access("file", F_OK));
  GIVES(0, status_of(fd).st_nlink);
  MUST(lseek(fd, 0, SEEK_SET));
  expect_text("unlinked", read_up_to(fd, 9), "ABCDE");

  MUST(mkdir("dir", 0755));
  put("dir/inner", "old");
  expect_file("dir/inner", "old");
  plain.run("mv dir moved; mkdir dir");
  FAILS(ENOENT, access("dir/inner", F_OK));
  expect_file("moved/inner", "old");
}

constexpr int kRounds = 200;

// Changes names and bytes that the other side is changing too.
ROLE(contend) {
  for (int i = 0; i < kRounds; ++i) {
    const std::string name = "dir/" + std::to_string(i % 3);
    const int fd = MUST(open(name.c_str(), O_RDWR | O_CREAT, 0644));
    write_all(fd, "text");
    MUST(lseek(fd, 0, SEEK_SET));
    REQUIRE(read_up_to(fd, 9) == "text");
    const int result = i % 2 == 0 ? unlink(name.c_str()) : rename(name.c_str(), "dir/0");
    REQUIRE(result == 0 || errno == ENOENT);
    MUST(close(fd));
  }
}

SCENARIO(both_paths_contend_without_deadlock) {
  PlainShell plain;
  MUST(mkdir("dir", 0755));
  plain.begin("cases contend");
  contend();
  plain.end();
  plain.run("rm -r dir");
  FAILS(ENOENT, access("dir", F_OK));
}

// Runs a role in four processes at once, two on each path.
void run_on_both_paths(PlainShell& plain, const std::string& role) {
  const std::string twice = "cases " + role + " & cases " + role + " && wait $!";
  plain.begin(twice);
  GIVES(0, shell(twice));
  plain.end();
}

ROLE(append_lines) {
  const int fd = MUST(open("log", O_WRONLY | O_CREAT | O_APPEND, 0644));
  for (int i = 0; i < kRounds; ++i) write_all(fd, "a line\n");
}

SCENARIO(appends_from_both_paths_all_land) {
  PlainShell plain;
  put("log", "");
  run_on_both_paths(plain, "append_lines");
  REQUIRE(show_status("log").st_size == 4 * kRounds * 7);
  plain.run("sort -u log", "a line");
}

ROLE(claim_names) {
  const int wins = MUST(open("wins", O_WRONLY | O_APPEND));
  for (int i = 0; i < kRounds; ++i) {
    const int fd = open(std::to_string(i).c_str(), O_WRONLY | O_CREAT | O_EXCL, 0644);
    REQUIRE(fd >= 0 || errno == EEXIST);
    if (fd < 0) continue;
    write_all(wins, "x");
    MUST(close(fd));
  }
}

SCENARIO(an_exclusive_create_has_one_winner) {
  PlainShell plain;
  put("wins", "");
  run_on_both_paths(plain, "claim_names");
  REQUIRE(show_status("wins").st_size == kRounds);
}

ROLE(try_record_lock) {
  const int fd = MUST(open("records", O_RDWR));
  puts(lockf(fd, F_TLOCK, 0) == 0 ? "free" : "held");
}

SCENARIO(locks_hold_between_the_paths) {
  PlainShell plain;
  const int whole = create("whole");
  GIVES(0, flock(whole, LOCK_EX));
  plain.run("flock -n whole true", "failed");
  MUST(close(whole));
  plain.run("exec 7<whole; flock -n 7");
  FAILS(EWOULDBLOCK, flock(MUST(open("whole", O_RDWR)), LOCK_SH | LOCK_NB));

  const int locked = create("records");
  const int other = MUST(open("records", O_RDONLY));
  GIVES(0, lockf(locked, F_LOCK, 0));
  plain.run("cases try_record_lock", "held");
  // Closing any descriptor of a file drops the process's record locks on it.
  MUST(close(other));
  plain.run("cases try_record_lock", "free");
}

SCENARIO(sqlite_is_written_from_both_paths) {
  PlainShell plain;
  std::string inserts = ".timeout 60000\npragma synchronous=off;\n";
  for (int n = 1; n <= 20; ++n) inserts += "insert into t values(" + std::to_string(n) + ");\n";
  put("inserts", inserts);
  for (const std::string mode : {"delete", "wal"}) {
    GIVES(0, shell("sqlite3 db 'pragma journal_mode=" + mode + "; create table t(n)'"));
    plain.begin("sqlite3 -bail db <inserts");
    GIVES(0, shell("sqlite3 -bail db <inserts"));
    plain.end();
    plain.run("sqlite3 db 'pragma integrity_check; select count(*), sum(n) from t'; rm db*",
              "ok\n40|420");
  }
}

}  // namespace
}  // namespace cases
