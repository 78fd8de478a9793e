#include "fs/conformance/operations/executors.h"
#include "fs/conformance/operations/kernel_reference.h"
#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

#define REQUIRE_PROGRAM(name) \
  if (Process("command -v " name).wait().code != 0) SKIP_BECAUSE(name " is not installed")

TEST_P(EveryStore, ACopiedTreeComparesEqual) {
  mount_with();
  sh("cp -a /usr/include/linux mnt/");
  remount();
  sh("diff -r /usr/include/linux mnt/linux");
  const std::string survey = "find . -printf '%p %y %m %T@\\n' | sort";
  EXPECT_TRUE(sh("cd mnt/linux && " + survey) == sh("cd /usr/include/linux && " + survey));
  sh("rm -r mnt/linux");
  EXPECT_EQ(sh("ls -A mnt"), "");
}

TEST_P(EveryStore, GitCommitsCollectsAndChecks) {
  REQUIRE_PROGRAM("git");
  const std::string git =
      "GIT_CONFIG_GLOBAL=/dev/null git -C mnt -c user.name=Test -c user.email=test@example.com ";
  mount_with();
  sh("cp -r /usr/include/asm-generic mnt/");
  sh(git + "init -q && " + git + "add . && " + git + "commit -qm first");
  sh("echo more >>mnt/asm-generic/errno.h && " + git + "commit -qam second && " + git + "gc -q");
  remount();
  EXPECT_EQ(sh(git + "fsck --strict && " + git + "status -s && " + git + "log --format=%s"),
            "second\nfirst\n");
}

TEST_P(EveryStore, SqliteWritersShareADatabaseInWalMode) {
  REQUIRE_PROGRAM("sqlite3");
  mount_with();
  EXPECT_EQ(sh(R"(
    sqlite3 mnt/db 'pragma journal_mode=wal; create table t(n, filler)'
    add() {
      for n in {1..50}; do echo "insert into t values($n, randomblob(3000));"; done |
        sqlite3 -bail -cmd '.timeout 60000' mnt/db
    }
    add & add
    wait $!)"),
            "wal\n");
  remount();
  EXPECT_EQ(sh("sqlite3 mnt/db 'pragma integrity_check; select count(*), sum(n) from t'"),
            "ok\n100|2550\n");
}

TEST_P(EveryStore, AProgramIsCompiledAndRun) {
  mount_with();
  put_file("mnt/hello.c", "int puts(const char*);\nint main(void) { puts(\"hello\"); }\n");
  EXPECT_EQ(sh("cd mnt && TMPDIR=. cc hello.c -o hello && ./hello"), "hello\n");
  remount();
  EXPECT_EQ(sh("mnt/hello"), "hello\n");
}

TEST_P(EveryStore, PostmarkRunsWithoutErrors) {
  REQUIRE_PROGRAM("postmark");
  mount_with();
  put_file("settings", "set location mnt\nset number 500\nset transactions 1500\nrun\nquit\n");
  const std::string report = sh("postmark settings 2>&1");
  EXPECT_NE(report.find("Deleting files...Done"), std::string::npos) << report;
  EXPECT_EQ(report.find("Error"), std::string::npos) << report;
  remount();
  EXPECT_EQ(sh("ls -A mnt"), "");
}

TEST_P(EveryStore, RandomOperationsMatchAKernelFilesystem) {
  uint64_t seed = 0;
  for (const std::string options : {"noxattr", "defaults", "writeback"}) {
    SCOPED_TRACE(options);
    mount_with(options);
    SyscallExecutor on_mount(scratch_.path() + "/mnt");
    const Workload workload{
        .seed = ++seed, .operations = 2000, .xattrs = options != "noxattr", .several_steps = true};
    EXPECT_EQ(disagreement_with_kernel(workload, on_mount), "");
    // The kernel's caches could have hidden what the server really holds.
    const Tree cached = dump_tree(on_mount);
    remount();
    EXPECT_EQ(first_difference(cached, dump_tree(on_mount)), "");
    unmount();
    std::filesystem::remove("data.bigdir");
  }
}

}  // namespace
}  // namespace bigdir::test
