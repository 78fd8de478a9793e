// Set-id bits and capabilities go exactly when they go on the host's own filesystem.

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/posix_acl.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "fs/conformance/operations/files.h"
#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

constexpr uid_t kOwnerId = 1001;
constexpr gid_t kGroupId = 2000;
constexpr gid_t kOwnGroupId = 3000;
constexpr off_t kFileBytes = 40'000;  // Enough that the server copies it.

struct Actor {
  const char* name;
  uid_t uid;
  bool is_member;
};

constexpr Actor kActors[] = {{"root", 0, false},
                             {"owner in the group", kOwnerId, true},
                             {"owner outside the group", kOwnerId, false},
                             {"member", 1002, true},
                             {"stranger", 1002, false}};

struct Deed {
  const char* name;
  // On a file that is open for writing as `fd`. Returns what the system call does.
  long (*run)(const char* path, int fd);
};

long write_through_mapping(const char* /*path*/, int fd) {
  void* page = ::mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, fd, 0);
  *static_cast<char*>(page) = 'x';
  return ::msync(page, 1, MS_SYNC) + ::munmap(page, 1);
}

long copy_within(const char* /*path*/, int fd) {
  off_t from = 0;
  off_t to = kFileBytes;
  return ::copy_file_range(fd, &from, fd, &to, kFileBytes, 0);
}

long set_an_acl(const char* /*path*/, int fd) {
  const std::string acl = acl_value(
      {{ACL_USER_OBJ, 7}, {ACL_USER, 4, 1}, {ACL_GROUP_OBJ, 7}, {ACL_MASK, 7}, {ACL_OTHER, 6}});
  return ::fsetxattr(fd, kAccessAcl, acl.data(), acl.size(), 0);
}

const Deed kDeeds[] = {
    {"write", [](const char*, int fd) -> long { return ::write(fd, "x", 1); }},
    {"write through a mapping", write_through_mapping},
    {"truncate", [](const char*, int fd) -> long { return ::ftruncate(fd, 1); }},
    {"open with O_TRUNC",
     [](const char* path, int) -> long { return ::close(::open(path, O_WRONLY | O_TRUNC)); }},
    {"fallocate", [](const char*, int fd) -> long { return ::fallocate(fd, 0, 0, 10); }},
    {"punch",
     [](const char*, int fd) -> long {
       return ::fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1);
     }},
    {"copy_file_range", copy_within},
    {"chown", [](const char*, int fd) -> long { return ::fchown(fd, kOwnerId, -1); }},
    {"chgrp", [](const char*, int fd) -> long { return ::fchown(fd, -1, kOwnGroupId); }},
    {"chmod", [](const char*, int fd) -> long { return ::fchmod(fd, 06755); }},
    {"set an ACL", set_an_acl},
    {"set times", [](const char*, int fd) -> long { return ::futimens(fd, nullptr); }},
};

std::string privileges_of(const std::string& path) {
  struct stat status{};
  CHECK(::stat(path.c_str(), &status) == 0);
  const bool capable = ::getxattr(path.c_str(), "security.capability", nullptr, 0) > 0;
  return fmt::format("{:o}{}", status.st_mode & ALLPERMS, capable ? " with capabilities" : "");
}

// Only a process of its own may call this.
template <class Action>
int acting_as(const Actor& actor, Action action) {
  CHECK(::setgroups(actor.is_member ? 1 : 0, &kGroupId) == 0 && ::setegid(kOwnGroupId) == 0 &&
        ::seteuid(actor.uid) == 0);
  const int result = action();
  CHECK(::seteuid(0) == 0);
  return result;
}

// The file has been written before, so the kernel remembers that it had nothing to lose.
std::string outcome_of(const std::string& dir, const Actor& actor, const Deed& deed, mode_t mode,
                       bool capable, int access = O_RDWR) {
  const std::string path = dir + "/file";
  const UniqueFd file = open_file(path, access | O_CREAT | O_EXCL);
  const vfs_cap_data capabilities{VFS_CAP_REVISION_2, {{CAP_TO_MASK(CAP_NET_RAW), 0}}};
  CHECK(::fchown(file.get(), kOwnerId, kGroupId) == 0 && ::ftruncate(file.get(), kFileBytes) == 0 &&
        ::write(file.get(), "bytes", 5) == 5 && ::fchmod(file.get(), mode) == 0);
  CHECK(!capable ||
        ::fsetxattr(file.get(), "security.capability", &capabilities, sizeof capabilities, 0) == 0);
  const int error = acting_as(actor, [&] { return errno_of(deed.run(path.c_str(), file.get())); });
  const std::string privileges = privileges_of(path);
  CHECK(::unlink(path.c_str()) == 0);
  return fmt::format("error {}, {}", error, privileges);
}

std::string outcome_of_making(const std::string& dir, const Actor& actor, int flags, mode_t mode) {
  const std::string path = dir + "/group" + (flags == O_CREAT ? "/file" : "");
  const UniqueFd file(acting_as(actor, [&] { return ::open(path.c_str(), flags | O_RDWR, mode); }));
  const std::string privileges = privileges_of(fmt::format("/proc/self/fd/{}", file.get()));
  CHECK(flags != O_CREAT || ::unlink(path.c_str()) == 0);
  return privileges;
}

class SetId : public MountTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (IsSkipped()) return;
    REQUIRE_ROOT();
    mount("-o allow_other," + GetParam() + " mem:");
    sh(fmt::format("chmod 755 . && mkdir host && install -d -m 2777 -g {} {{host,mnt}}/group",
                   kGroupId));
  }

  // Prints a line if the two places differ.
  template <class Outcome>
  static void compare(const std::string& what, Outcome outcome_in) {
    const std::string expected = outcome_in("host");
    const std::string got = outcome_in("mnt");
    if (expected != got) fmt::print("{}: expected {}, but got {}\n", what, expected, got);
  }

  template <class Body>
  static void expect_no_difference(Body for_each_actor) {
    const Ran ran = Process([&] {
                      ::umask(0);
                      for (const Actor& actor : kActors) for_each_actor(actor);
                      return std::fflush(stdout);
                    }).wait();
    EXPECT_EQ(ran.code, 0) << ran.err;
    EXPECT_EQ(ran.out, "");
  }
};

INSTANTIATE_TEST_SUITE_P(, SetId, testing::Values("defaults", "writeback"),
                         [](const auto& test) { return test.param; });

TEST_P(SetId, ChangesClearWhatTheyClearOnTheHost) {
  expect_no_difference([](const Actor& actor) {
    for (const Deed& deed : kDeeds) {
      for (const mode_t mode : {0777, 04777, 02777, 02767, 06767, 06700}) {
        for (const bool capable : {false, true}) {
          compare(fmt::format("{} by {}, from {:o}, {}", deed.name, actor.name, mode, capable),
                  [&](const char* dir) { return outcome_of(dir, actor, deed, mode, capable); });
        }
      }
    }
  });
}

TEST_P(SetId, SoDoesAWriteThatGoesAroundTheCache) {
  expect_no_difference([](const Actor& actor) {
    for (const mode_t mode : {0777, 04777, 02777, 02767, 06767}) {
      compare(fmt::format("by {}, from {:o}", actor.name, mode), [&](const char* dir) {
        return outcome_of(dir, actor, kDeeds[0], mode, /*capable=*/true, O_WRONLY);
      });
    }
  });
}

TEST_P(SetId, NewFilesKeepWhatTheyKeepOnTheHost) {
  expect_no_difference([](const Actor& actor) {
    for (const int flags : {O_CREAT, O_TMPFILE}) {
      for (const mode_t mode : {06777, 06767}) {
        compare(fmt::format("flags {:o} by {}, mode {:o}", flags, actor.name, mode),
                [&](const char* dir) { return outcome_of_making(dir, actor, flags, mode); });
      }
    }
  });
}

TEST_P(SetId, AChownToNobodyClearsThemOnlyForThoseWhoCouldChmod) {
  expect_no_difference([](const Actor& actor) {
    const Deed deed{"", [](const char*, int fd) -> long { return ::fchown(fd, -1, -1); }};
    compare(actor.name, [&](const char* dir) {
      // The kernel does not tell the server enough to refuse the others, so only the mode counts.
      const std::string outcome = outcome_of(dir, actor, deed, 06777, false);
      return outcome.substr(outcome.find(','));
    });
  });
}

TEST_P(SetId, RootOfAnotherUserNamespaceKeepsNone) {
  EXPECT_EQ(sh("cd mnt && touch a b && chmod 6777 a b && unshare -Ur sh -c 'echo >>a && fallocate "
               "-l 1 b' && stat -c %a a b"),
            "777\n777\n");
}

}  // namespace
}  // namespace bigdir::test
