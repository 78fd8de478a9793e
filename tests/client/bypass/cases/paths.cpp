// Where a path leads.

#include <dirent.h>
#include <sys/mount.h>

#include "client/bypass/cases/scenario.h"

namespace cases {
namespace {

SCENARIO(the_working_directory_changes) {
  const std::string top = working_directory();
  MUST(mkdir("dir", 0755));
  put("file", "outer");
  put("dir/file", "inner");
  GIVES(0, chdir("dir"));
  expect_file("file", "inner");
  expect_file("../file", "outer");
  FAILS(ENOTDIR, chdir("file"));
  expect_file("file", "inner");
  GIVES(0, chdir("/"));
  FAILS(ENOENT, access("dir/file", F_OK));
  expect_text("relative", contents(top.substr(1) + "/file"), "outer");
  MUST(mkdir((top + "/doomed").c_str(), 0755));
  GIVES(0, chdir((top + "/doomed").c_str()));
  GIVES(0, rmdir((top + "/doomed").c_str()));
  FAILS(ENOENT, creat("orphan", 0644));
}

SCENARIO(an_open_directory_is_renamed) {
  const std::string top = working_directory();
  MUST(mkdir("old", 0755));
  const int dir = SHOW(open("old", O_RDONLY | O_DIRECTORY));
  MUST(rename("old", "new"));
  MUST(mkdir("old", 0755));
  write_all(SHOW(openat(dir, "file", O_WRONLY | O_CREAT, 0644)), "text");
  GIVES(0, fchdir(dir));
  expect_text("getcwd", working_directory().substr(top.size()), "/new");
  MUST(rename((top + "/new").c_str(), (top + "/old/newer").c_str()));
  expect_text("getcwd", working_directory().substr(top.size()), "/old/newer");
  expect_file("file", "text");
}

SCENARIO(paths_lead_out_of_the_mount_and_back) {
  const std::string top = working_directory();
  std::string to_root;
  for (const char c : top) to_root += c == '/' ? "../" : "";
  put("file", "text");
  MUST(symlink("/dev/null", "absolute-out"));
  MUST(symlink((to_root + "dev").c_str(), "relative-out"));
  MUST(symlink((top + "/file").c_str(), "absolute-in"));
  for (const std::string& path :
       {to_root + "dev/null", std::string("absolute-out"), std::string("relative-out/null")}) {
    REQUIRE(S_ISCHR(status_of(SHOW(open(path.c_str(), O_RDWR))).st_mode));
  }
  expect_file("absolute-in", "text");
  expect_text("out and in", contents(to_root + top + "/file"), "text");
  // It holds the name of this directory, which differs between runs.
  MUST(unlink("absolute-in"));
}

SCENARIO(symbolic_links) {
  MUST(symlink("target", "dangling"));
  FAILS(EEXIST, open("dangling", O_WRONLY | O_CREAT | O_EXCL, 0644));
  MUST(symlink("made", "leading"));
  write_all(SHOW(open("leading", O_WRONLY | O_CREAT, 0644)), "through");
  expect_file("made", "through");
  FAILS(ELOOP, open("leading", O_RDONLY | O_NOFOLLOW));
  MUST(symlink("loop", "loop"));
  FAILS(ELOOP, open("loop", O_RDONLY));
  MUST(symlink("a long target", "long"));
  char start[4];
  GIVES(4, readlink("long", start, sizeof start));
  FAILS(EINVAL, readlink("made", start, sizeof start));
}

SCENARIO(a_mount_inside_the_mount) {
  needs_root();
  PlainShell plain;
  MUST(mkdir("dir", 0755));
  put("dir/hidden", "below");
  put("outside", "");
  plain.run("mount -t tmpfs tmpfs dir");
  FAILS(ENOENT, access("dir/hidden", F_OK));
  put("dir/above", "above");
  plain.run("ls dir", "above");
  FAILS(EXDEV, rename("outside", "dir/inside"));
  FAILS(EBUSY, rmdir("dir"));
  GIVES(0, umount("dir"));
  FAILS(ENOENT, access("dir/above", F_OK));
  expect_file("dir/hidden", "below");
}

SCENARIO(a_read_only_bind_mount) {
  needs_root();
  MUST(mkdir("dir", 0755));
  MUST(mkdir("view", 0755));
  MUST(mount("dir", "view", nullptr, MS_BIND, nullptr));
  MUST(mount(nullptr, "view", nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY, nullptr));
  put("dir/file", "text");
  const auto expect_read_only = [](const std::string& dir) {
    FAILS(EROFS, creat((dir + "/new").c_str(), 0644));
    FAILS(EROFS, mkdir((dir + "/new").c_str(), 0755));
    FAILS(EROFS, unlink((dir + "/file").c_str()));
    FAILS(EROFS, open((dir + "/file").c_str(), O_RDWR));
    FAILS(EROFS, chmod((dir + "/file").c_str(), 0600));
    expect_file(dir + "/file", "text");
  };
  expect_read_only("view");
  MUST(chdir("view"));
  expect_read_only(".");
  MUST(chdir(".."));
  GIVES(0, umount("view"));
}

SCENARIO(slashes_dots_and_long_names) {
  GIVES(0, mkdir("dir//", 0755));
  put("dir///./file", "text");
  struct stat status{};
  GIVES(0, stat("dir/.", &status));
  FAILS(ENOTDIR, stat("dir/file/", &status));
  put("second", "");
  FAILS(ENOTDIR, unlink("second/"));
  put("third", "");
  FAILS(ENOTDIR, rename("third", "fourth/"));
  FAILS(EISDIR, open("new/", O_WRONLY | O_CREAT, 0644));
  FAILS(ENOENT, symlink("dir", "new/"));
  MUST(symlink("dir", "link"));
  GIVES(0, lstat("link/", &status));
  REQUIRE(S_ISDIR(status.st_mode));
  MUST(mkdir("empty", 0755));
  FAILS(EINVAL, rmdir("empty/."));
  GIVES(0, rmdir("empty/"));
  FAILS(ENOENT, open("", O_RDONLY));
  FAILS(ENAMETOOLONG, creat(std::string(2000, 'n').c_str(), 0644));
}

SCENARIO(empty_paths_and_path_descriptors) {
  const int fd = create("file", "text");
  struct stat status{};
  GIVES(0, fstatat(fd, "", &status, AT_EMPTY_PATH));
  GIVES(4, status.st_size);
  FAILS(ENOENT, fstatat(fd, "", &status, 0));
  GIVES(0, fchownat(fd, "", -1, getegid(), AT_EMPTY_PATH));
  FAILS(ENOTDIR, openat(fd, "below", O_RDONLY));
  GIVES(0, fstatat(AT_FDCWD, "", &status, AT_EMPTY_PATH));
  REQUIRE(S_ISDIR(status.st_mode));

  MUST(symlink("file", "link"));
  const int link = SHOW(open("link", O_PATH | O_NOFOLLOW));
  char target[9];
  GIVES(4, readlinkat(link, "", target, sizeof target));
  FAILS(EBADF, read(link, target, 1));
}

SCENARIO(a_path_through_proc_starts_at_the_open_directory) {
  MUST(mkdir("inner", 0755));
  const int inner = MUST(open("inner", O_RDONLY | O_DIRECTORY));
  put("/proc/self/fd/" + std::to_string(inner) + "/file", "text");
  expect_file("inner/file", "text");
  FAILS(ENOENT, access("file", F_OK));
}

SCENARIO(an_open_directory_outlasts_its_name_and_its_mode) {
  MUST(mkdir("removed", 0755));
  const int removed = MUST(open("removed", O_RDONLY | O_DIRECTORY));
  MUST(rmdir("removed"));
  struct stat status{};
  GIVES(0, fstatat(removed, ".", &status, 0));
  GIVES(0, status.st_nlink);

  MUST(mkdir("closed", 0755));
  const int closed = MUST(open("closed", O_RDONLY | O_DIRECTORY));
  MUST(chmod("closed", 0));
  char records[256];
  GIVES(48, getdents64(closed, records, sizeof records));
  MUST(chmod("closed", 0755));
}

}  // namespace
}  // namespace cases
