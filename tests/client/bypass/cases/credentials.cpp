// Rules that the kernel applies to a process. The mount must have `allow_other`.

#include <grp.h>
#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/xattr.h>

#include "client/bypass/cases/scenario.h"

namespace cases {
namespace {

constexpr uid_t kUser = 1234;
constexpr gid_t kGroup = 2345;
constexpr gid_t kOtherGroup = 3456;

void become_user() {
  MUST(setgroups(1, &kOtherGroup));
  MUST(setgid(kGroup));
  MUST(setuid(kUser));
}

SCENARIO(the_umask_applies) {
  for (const mode_t mask : {0, 027, 077}) {
    const std::string name = std::to_string(mask);
    umask(mask);
    put("file" + name, "", 0666);
    MUST(mkdir(("dir" + name).c_str(), 0777));
    MUST(mkfifo(("fifo" + name).c_str(), 0666));
    REQUIRE(show_status("file" + name).st_mode == (S_IFREG | (0666 & ~mask)));
    REQUIRE(show_status("dir" + name).st_mode == (S_IFDIR | (0777 & ~mask)));
    REQUIRE(show_status("fifo" + name).st_mode == (S_IFIFO | (0666 & ~mask)));
  }
  GIVES(0, shell(": >inherited"));
  REQUIRE(show_status("inherited").st_mode == (S_IFREG | 0600));
}

SCENARIO(the_file_size_limit_applies) {
  // The transcript may be a file too, and stays below this.
  constexpr off_t kLimit = 10'000;
  const int early = create("early");
  const rlimit limit{kLimit, kLimit};
  MUST(setrlimit(RLIMIT_FSIZE, &limit));
  signal(SIGXFSZ, SIG_IGN);
  GIVES(2, pwrite(early, "text", 4, kLimit - 2));
  FAILS(EFBIG, pwrite(create("late"), "text", 4, kLimit));
  FAILS(EFBIG, ftruncate(create("truncated"), kLimit + 1));
  const int code = in_child([] {
    const rlimit no_core{0, 0};
    MUST(setrlimit(RLIMIT_CORE, &no_core));
    signal(SIGXFSZ, SIG_DFL);
    SHOW(pwrite(create("fatal"), "text", 4, kLimit));
  });
  GIVES(128 + SIGXFSZ, code);
}

SCENARIO(the_descriptor_limit_applies) {
  const int last = create("last");
  const rlimit limit{last + 1U, last + 1U};
  MUST(setrlimit(RLIMIT_NOFILE, &limit));
  FAILS(EMFILE, creat("refused", 0644));
  FAILS(ENOENT, access("refused", F_OK));
}

SCENARIO(privileges_are_dropped_and_regained) {
  needs_root();
  const int before = create("secret", "a", 0600);
  put("second", "", 0600);
  put("third", "", 0600);
  MUST(seteuid(kUser));
  FAILS(EACCES, open("second", O_RDONLY));
  FAILS(EACCES, creat("new", 0644));
  MUST(seteuid(0));
  setfsuid(kUser);
  FAILS(EACCES, open("third", O_RDONLY));
  setfsuid(0);
  put("new", "");
  put("fourth", "", 0600);
  become_user();
  FAILS(EACCES, open("fourth", O_RDONLY));
  write_all(before, "b");
  GIVES(0, in_child([&] { write_all(before, "c"); }));
  GIVES(3, status_of(before).st_size);
}

SCENARIO(a_changed_root_confines) {
  needs_root();
  const std::string top = working_directory();
  MUST(mkdir("jail", 0755));
  put("outside", "");
  put("jail/inside", "inside");
  MUST(chroot("jail"));
  MUST(chdir("/"));
  expect_file("/inside", "inside");
  FAILS(ENOENT, access("../outside", F_OK));
  FAILS(ENOENT, access((top + "/outside").c_str(), F_OK));
}

SCENARIO(set_id_bits) {
  needs_root();
  umask(0);
  MUST(mkdir("shared", 0777));
  MUST(chown("shared", 0, 99));
  MUST(chmod("shared", 02777));
  put("shared/written", "", 06777);
  put("shared/truncated", "text", 06777);
  put("by-root", "text", 06777);
  REQUIRE(show_status("by-root").st_mode == (S_IFREG | 06777));
  MUST(chown("by-root", kUser, kGroup));
  REQUIRE(show_status("by-root").st_mode == (S_IFREG | 0777));

  become_user();
  write_all(MUST(open("shared/written", O_WRONLY)), "text");
  REQUIRE(show_status("shared/written").st_mode == (S_IFREG | 0777));
  MUST(open("shared/truncated", O_WRONLY | O_TRUNC));
  REQUIRE(show_status("shared/truncated").st_mode == (S_IFREG | 0777));
  put("shared/new", "", 02755);
  REQUIRE(show_status("shared/new").st_gid == 99);
  MUST(chmod("shared/new", 02755));
  REQUIRE(show_status("shared/new").st_mode == (S_IFREG | 0755));
  MUST(mkdir("shared/dir", 0755));
  REQUIRE(show_status("shared/dir").st_mode == (S_IFDIR | 02755));
}

// Each refusal has a file of its own, so that none is refused only because of the one before.
void make_files_of_root() {
  umask(0);
  MUST(mkdir("closed", 0700));
  put("closed/file", "", 0666);
  MUST(mkdir("unlisted", 0711));
  put("unlisted/file", "found");
  MUST(mkdir("sticky", 01777));
  put("sticky/unlink", "", 0666);
  put("sticky/rename", "", 0666);
  put("read", "", 0600);
  for (const char* name : {"write", "empty", "truncate", "access", "unlink", "rename", "chmod",
                           "chown", "touch", "date", "xattr", "noatime"}) {
    put(name, "text");
  }
  put("group", "ours", 0640);
  MUST(chown("group", 0, kOtherGroup));
}

void try_files_of_root() {
  const timespec times[] = {{1, 0}, {1, 0}};
  FAILS(EACCES, open("closed/file", O_RDONLY));
  FAILS(EACCES, access("closed/missing", F_OK));
  expect_file("unlisted/file", "found");
  FAILS(EACCES, open("unlisted", O_RDONLY));
  FAILS(EPERM, unlink("sticky/unlink"));
  FAILS(EPERM, rename("sticky/rename", "sticky/mine"));
  FAILS(EACCES, open("read", O_RDONLY));
  FAILS(EACCES, open("write", O_WRONLY));
  FAILS(EACCES, open("empty", O_RDONLY | O_TRUNC));
  FAILS(EACCES, truncate("truncate", 0));
  FAILS(EACCES, access("access", W_OK));
  FAILS(EACCES, unlink("unlink"));
  FAILS(EACCES, rename("rename", "sticky/taken"));
  FAILS(EPERM, chmod("chmod", 0666));
  FAILS(EPERM, chown("chown", kUser, -1));
  FAILS(EACCES, utimensat(AT_FDCWD, "touch", nullptr, 0));
  FAILS(EPERM, utimensat(AT_FDCWD, "date", times, 0));
  FAILS(EACCES, setxattr("xattr", "user.key", "", 0, 0));
  FAILS(EPERM, open("noatime", O_RDONLY | O_NOATIME));
  FAILS(EACCES, mkdir("new", 0755));
  FAILS(EPERM, mknod("sticky/device", S_IFCHR | 0600, 0x103));
  expect_file("group", "ours");

  const int own = create("sticky/own", "a", 0444);
  REQUIRE(show_status("sticky/own").st_uid == kUser);
  GIVES(0, in_child([&] { write_all(own, "b"); }));
  FAILS(EACCES, open("sticky/own", O_WRONLY));
  FAILS(EPERM, fchown(own, -1, 0));
  GIVES(0, fchown(own, -1, kOtherGroup));
}

SCENARIO(a_process_that_becomes_another_user_is_refused) {
  needs_root();
  make_files_of_root();
  become_user();
  try_files_of_root();
}

// These two are run one after the other, the second by a user from its very start.
ROLE(root_makes_files) { make_files_of_root(); }
ROLE(a_user_tries_them) { try_files_of_root(); }

}  // namespace
}  // namespace cases
