// An unchecked caller must get the results that the kernel gives a process of the same identity.

#include <fmt/core.h>
#include <grp.h>
#include <linux/posix_acl.h>
#include <sys/syscall.h>

#include <fstream>
#include <random>

#include "base/unique_fd.h"
#include "fs/conformance/operations/executors.h"
#include "fs/conformance/operations/files.h"
#include "fs/conformance/operations/generator.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "support/expect.h"
#include "support/scratch_dir.h"
#include "support/skip.h"

namespace bigdir::test {
namespace {

constexpr uint32_t kSupplementary[] = {1};

constexpr Caller user_with(int capability) {
  return {.uid = 2, .gid = 2, .capabilities = capability_bit(capability)};
}

constexpr Caller kCallers[] = {{},
                               {.uid = 1, .gid = 1},
                               {.uid = 2, .gid = 2},
                               {.uid = 2, .gid = 2, .groups = kSupplementary},
                               {.uid = 3, .gid = 1},
                               {.capabilities = 0},
                               user_with(CAP_CHOWN),
                               user_with(CAP_DAC_OVERRIDE),
                               user_with(CAP_DAC_READ_SEARCH),
                               user_with(CAP_FOWNER),
                               user_with(CAP_FSETID),
                               user_with(CAP_MKNOD),
                               user_with(CAP_SETFCAP),
                               user_with(CAP_SYS_ADMIN)};

// Gives this process, which is root's, the identity of a caller for a while.
class Impersonation {
 public:
  explicit Impersonation(const Caller& caller) : groups_before_(::getgroups(0, nullptr)) {
    CHECK(::getgroups(groups_before_.size(), groups_before_.data()) >= 0);
    CHECK(::syscall(SYS_capget, &header_, capabilities_before_.data()) == 0);
    CHECK(::setgroups(caller.groups.size(), caller.groups.data()) == 0);
    CHECK(::setegid(caller.gid) == 0 && ::seteuid(caller.uid) == 0);
    if (!caller.capabilities) return;
    auto wanted = capabilities_before_;
    wanted[0].effective = *caller.capabilities;
    wanted[1].effective = 0;
    CHECK(::syscall(SYS_capset, &header_, wanted.data()) == 0);
  }
  ~Impersonation() {
    CHECK(::seteuid(0) == 0 && ::syscall(SYS_capset, &header_, capabilities_before_.data()) == 0);
    CHECK(::setegid(gid_before_) == 0);
    CHECK(::setgroups(groups_before_.size(), groups_before_.data()) == 0);
  }

 private:
  __user_cap_header_struct header_{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> capabilities_before_{};
  std::vector<gid_t> groups_before_;
  const gid_t gid_before_ = ::getegid();
};

// Gives the operations of a workload, which never keep anyone out, every mode, owner and namespace.
class Variations {
 public:
  explicit Variations(uint64_t seed) : random_(seed) {}

  size_t below(size_t limit) { return random_() % limit; }

  void apply(Operation& op) {
    if (op.verb == Verb::kMake || op.verb == Verb::kChmod) {
      const bool is_device = S_ISFIFO(op.mode) || S_ISSOCK(op.mode);
      op.mode = (is_device ? one_of({S_IFCHR, S_IFBLK, S_IFIFO}) : op.mode & S_IFMT) | mode();
      op.umask = one_of({0, 0, 022});
      op.sets_gid_on_files = true;
    }
    op.uid = one_of({0U, 1U, 2U, UINT32_MAX, UINT32_MAX});
    op.gid = one_of({0U, 1U, 2U, UINT32_MAX});
    op.atime = one_of({op.atime, kTimeNow, kTimeNow, kTimeOmit});
    op.mtime = one_of({op.mtime, kTimeNow, op.atime == kTimeOmit ? kTimeNow : kTimeOmit});
    if (op.verb == Verb::kSetXattr || op.verb == Verb::kRemoveXattr || op.verb == Verb::kGetXattr) {
      vary_xattr(op);
    }
  }

 private:
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  uint16_t bits() { return below(2) == 0 ? 7 : below(8); }
  uint32_t mode() {
    return (below(8) & (below(8) | below(8))) << 9 | bits() << 6 | bits() << 3 | bits();
  }

  void vary_xattr(Operation& op) {
    if (!op.other.starts_with("user.")) {
      op.bytes = acl_value({{ACL_USER_OBJ, bits()},
                            {ACL_USER, bits(), 3},
                            {ACL_GROUP_OBJ, bits()},
                            {ACL_GROUP, bits(), 1},
                            {ACL_MASK, bits()},
                            {ACL_OTHER, bits()}});
      return;
    }
    op.other = one_of({"user.a", "user.a", "trusted.a", "security.a", "security.capability"});
    if (op.other != kCapabilityXattr) return;
    op.bytes.assign(XATTR_CAPS_SZ_2, '\0');
    op.bytes[3] = VFS_CAP_REVISION_2 >> 24;
  }

  std::mt19937_64 random_;
};

class CallersPermissions : public testing::Test {
 protected:
  void SetUp() override {
    if (::geteuid() != 0) SKIP_BECAUSE("only root can act as other users");
    if (std::ifstream("/proc/sys/fs/protected_hardlinks").get() == '0') {
      SKIP_BECAUSE("fs.protected_hardlinks is off");
    }
    run({.verb = Verb::kChown}, {});
    run({.verb = Verb::kChmod, .mode = ACCESSPERMS}, {});
  }

  // Runs it on both, which must agree. Returns the errno.
  int run(const Operation& op, const Caller& caller) {
    const Result<std::string> expected = (Impersonation(caller), kernel.run(op));
    EXPECT_EQ(outcome(FilesystemExecutor(*fs, caller).run(op)), outcome(expected))
        << describe(op) << " by " << describe_caller(caller);
    return expected.code();
  }

  static std::string describe_caller(const Caller& caller) {
    return fmt::format("{}:{} with {} groups and capabilities {:x}", caller.uid, caller.gid,
                       caller.groups.size(), caller.capabilities.value_or(0));
  }

  const ScratchDir scratch;
  SyscallExecutor kernel{scratch.path()};
  const std::unique_ptr<LocalFilesystem> fs =
      must(open_posix(open_memory({}, Environment::system()), {}, Environment::system()));
};

class RandomCallers : public CallersPermissions, public testing::WithParamInterface<uint64_t> {};
INSTANTIATE_TEST_SUITE_P(Seeds, RandomCallers, testing::Values(1, 2, 3));

TEST_P(RandomCallers, GetWhatTheKernelGivesThem) {
  Variations variations(GetParam());
  std::set<Verb> refused;
  for (Operation op : random_operations({.seed = GetParam(),
                                         .operations = 4000,
                                         .max_write_bytes = 200,
                                         .zero_range = false,
                                         .several_steps = true,
                                         .syncs = false})) {
    variations.apply(op);
    const int code = run(op, kCallers[variations.below(std::size(kCallers))]);
    if (code == EACCES || code == EPERM) {
      refused.insert(op.verb);
      run(op, {});  // So that later operations find their paths.
    }
    if (op.verb < Verb::kSync) {
      run({.verb = Verb::kStat, .path = op.path}, {});
      run({.verb = Verb::kListXattrs, .path = op.path}, {});
    }
    ASSERT_FALSE(HasFailure()) << "at " << describe(op);
  }
  FilesystemExecutor as_root(*fs);
  EXPECT_EQ(first_difference(dump_tree(kernel), dump_tree(as_root)), "");
  EXPECT_EQ(refused.size(), kVerbs - 1);
}

TEST_F(CallersPermissions, AccessOpenAndTruncateAgreeWithTheKernel) {
  const auto errno_of = [](int result) { return result < 0 ? errno : 0; };
  for (const uint32_t type : {S_IFREG, S_IFDIR}) {
    const std::string name = std::to_string(type);
    run({.verb = Verb::kMake, .path = name, .mode = type}, {.uid = 1, .gid = 1});
    const Ino ino = must(fs->lookup({}, kRootIno, name)).ino;
    for (const uint32_t mode : {0, 0124, 0241, 0412, 0653, 0765, 0576}) {
      run({.verb = Verb::kChmod, .path = name, .mode = mode}, {});
      for (const Caller& caller : kCallers) {
        SCOPED_TRACE(fmt::format("{:o} by {}", type | mode, describe_caller(caller)));
        const Impersonation impersonation(caller);
        for (int mask = 0; mask <= (R_OK | W_OK | X_OK); ++mask) {
          EXPECT_EQ(fs->access(caller, ino, mask).code(),
                    errno_of(::faccessat(AT_FDCWD, name.c_str(), mask, AT_EACCESS)))
              << mask;
        }
        for (const int flags : {O_RDONLY, O_WRONLY, O_RDWR, O_TRUNC, O_NOATIME, O_DIRECTORY}) {
          const int expected = errno_of(UniqueFd(::open(name.c_str(), flags)).get());
          EXPECT_EQ(fs->open(caller, ino, flags).code(), expected) << flags;
        }
        EXPECT_EQ(fs->set_attr(caller, ino, {.size = 0}).code(),
                  errno_of(::truncate(name.c_str(), 0)));
      }
    }
  }
}

// What has no system call of its own.
class BulkPermissions : public testing::Test {
 protected:
  static constexpr Caller kUser{.uid = 1, .gid = 1};

  Ino add(Ino dir, std::string_view name, uint32_t mode, std::string_view contents = "") {
    return must(fs->make({}, {dir, name}, {.mode = mode, .contents = contents})).ino;
  }

  const std::unique_ptr<LocalFilesystem> fs = must(open_posix(
      open_memory({}, Environment::system()), {.root_mode = 01777}, Environment::system()));
};

TEST_F(BulkPermissions, ReadingGivesOnlyWhatTheCallerMayRead) {
  const Ino closed = add(kRootIno, "closed", S_IFDIR | 0744);
  add(closed, "inside", S_IFREG | 0644, "inside");
  add(kRootIno, "private", S_IFREG | 0600, "private");
  add(kRootIno, "public", S_IFREG | 0644, "public");
  FileRead reads[] = {{closed, "inside"}, {kRootIno, "private"}, {kRootIno, "public"}};
  std::string buffer;
  fs->read_files(kUser, reads, buffer);
  EXPECT_EQ(reads[0].outcome.code(), EACCES);
  EXPECT_EQ(reads[1].contents, std::nullopt);
  EXPECT_EQ(reads[2].contents, "public");

  const auto listing = must(fs->open_dir(kUser, closed));
  EXPECT_EQ(must(read_entries(*listing, kDotDotPosition, 1, Detail::kAttributes)).at(0).attr,
            std::nullopt);
  EXPECT_EQ(must(fs->count_entries(kUser, closed)), 1);
  must(fs->set_attr({}, closed, {.mode = 0711}));
  EXPECT_EQ(fs->count_entries(kUser, closed).code(), EACCES);
}

TEST_F(BulkPermissions, ACopyCannotBeGivenAwayOrReplaceAnothersFile) {
  const auto copy_for = [&](uint32_t uid, uint32_t gid, std::string_view name) {
    return fs->make(kUser, {kRootIno, name, /*replaces=*/true}, {.original = Original{uid, gid}})
        .code();
  };
  add(kRootIno, "roots", S_IFREG | 0666);
  EXPECT_EQ(copy_for(0, 1, "new"), EPERM);
  EXPECT_EQ(copy_for(1, 0, "new"), EPERM);
  EXPECT_EQ(copy_for(1, 1, "roots"), EPERM);
  EXPECT_EQ(copy_for(1, 1, "new"), 0);
}

TEST_F(BulkPermissions, ACopyOfAFileLosesASetGidBitThatTheCallerCouldNotSet) {
  const Ino shared = add(kRootIno, "shared", S_IFDIR);
  must(fs->set_attr({}, shared, {.mode = S_ISGID | 0777, .gid = 50}));
  const auto mode_of_copy = [&](std::string_view name, uint32_t mode, uint32_t gid) {
    return must(fs->make(kUser, {shared, name}, {.mode = mode, .original = Original{1, gid}})).mode;
  };
  EXPECT_EQ(mode_of_copy("foreign", S_IFREG | 02644, 50), S_IFREG | 0644);
  EXPECT_EQ(mode_of_copy("own", S_IFREG | 02644, 1), S_IFREG | 02644);
  EXPECT_EQ(mode_of_copy("directory", S_IFDIR | 02755, 50), S_IFDIR | 02755);
}

TEST_F(BulkPermissions, XattrCallsThatApplyNothingLeaveTheCtime) {
  const Ino file = add(kRootIno, "roots", S_IFREG | 0644);
  const Attr before = must(fs->set_attr({}, file, {.ctime = Time{1}}));
  must(fs->remove_xattr(kUser, file, "system.posix_acl_default"));
  const Xattr refused[] = {{"user.a", "value"}};
  EXPECT_EQ(must(fs->set_xattrs(kUser, file, refused)).at(0).code(), EACCES);
  EXPECT_EQ(must(fs->get_attr(file)), before);
}

}  // namespace
}  // namespace bigdir::test
