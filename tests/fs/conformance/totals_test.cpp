// Totals and quotas, against walks.

#include "fs/conformance/conformance.h"
#include "fs/conformance/operations/executors.h"
#include "fs/conformance/operations/generator.h"
#include "fs/conformance/operations/walked_totals.h"

namespace bigdir::test {
namespace {

LocalFilesystem& local(Filesystem& fs) { return dynamic_cast<LocalFilesystem&>(fs); }

uint64_t free_bytes_at(Filesystem& fs, Ino ino) { return must(fs.usage_at(ino)).free_bytes; }

TEST_P(StoredFilesystem, TotalsAgreeWithAWalkUnderRandomOperations) {
  constexpr uint64_t kLimit = 64 * kMiB;
  must(local(fs()).set_quota({}, kRootIno, {kLimit, 100'000}));
  FilesystemExecutor executor(fs());
  int done = 0;
  uint64_t most_further_names = 0;
  for (const Operation& operation :
       random_operations({.seed = 3 + static_cast<uint64_t>(GTEST_FLAG_GET(random_seed)),
                          .operations = 1000,
                          .several_steps = true,
                          .syncs = false})) {
    (void)executor.run(operation);
    if (++done % 125 != 0) continue;
    ASSERT_EQ(must(first_wrong_totals(local(fs()))), "") << "after " << done;
    const Totals all = must(local(fs()).totals({}, kRootIno));
    const Usage usage = must(fs().usage_at(kRootIno));
    ASSERT_EQ(usage.total_bytes - usage.free_bytes, all.bytes());
    ASSERT_EQ(usage.inodes - usage.free_inodes, all.inodes() - 1);
    most_further_names = std::max(most_further_names, all.further_names);
  }
  EXPECT_GT(most_further_names, 0);
}

TEST_P(StoredFilesystem, TotalsFollowTreesThatMoveAndGoWhetherFoldedOrNot) {
  const Ino a = make_dir(kRootIno, "a");
  const Ino b = make_dir(kRootIno, "b");
  const Ino tree = make_dir(a, "tree");
  // So many that a question folds them.
  for (int i = 0; i < 70; ++i) make_file(make_dir(tree, std::to_string(i)), "file", "x");
  EXPECT_EQ(must(local(fs()).totals({}, a)).files, 70);
  must(fs().link({}, make_file(ino_of(tree, "0"), "linked", "bytes"), {a, "survivor"}));

  must(fs().rename({}, {a, "tree", b, "tree"}));
  EXPECT_EQ(must(local(fs()).totals({}, a)).files, 0);
  EXPECT_EQ(must(local(fs()).totals({}, b)).files, 71);
  EXPECT_EQ(must(first_wrong_totals(local(fs()))), "");

  must(local(fs()).remove({}, b, "tree", {.reach = Reach::kTree}));
  const Totals left = must(local(fs()).totals({}, kRootIno));
  EXPECT_EQ(left.files, 1);
  EXPECT_EQ(left.directories, 3);
  must(local(fs()).reclaim([](uint64_t) { return Status(); }));
  EXPECT_EQ(must(local(fs()).totals({}, kRootIno)), left);
  EXPECT_EQ(must(first_wrong_totals(local(fs()))), "");
}

TEST_P(StoredFilesystem, TotalsAreAttributesThatAreNeitherListedNorShownToStrangers) {
  const Ino dir = make_dir(kRootIno, "dir");
  const Ino file = make_file(make_dir(dir, "inner"), "file", "12345");
  EXPECT_EQ(must(fs().get_xattr({}, dir, "bigdir.bytes")), "4096");
  EXPECT_EQ(must(fs().get_xattr({}, dir, "bigdir.apparent_bytes")), "30");
  EXPECT_EQ(must(fs().get_xattr({}, dir, "bigdir.files")), "1");
  EXPECT_EQ(must(fs().get_xattr({}, dir, "bigdir.directories")), "2");
  EXPECT_EQ(fs().get_xattr({}, dir, "bigdir.other").code(), ENODATA);
  EXPECT_EQ(fs().get_xattr({}, file, "bigdir.bytes").code(), ENODATA);
  EXPECT_EQ(fs().set_xattr({}, dir, "bigdir.bytes", "1", XattrMode::kSet).code(), EOPNOTSUPP);
  EXPECT_TRUE(must(fs().list_xattrs({}, dir)).empty());

  const Caller stranger{.uid = 54321, .gid = 54321};
  EXPECT_EQ(fs().get_xattr(stranger, dir, "bigdir.bytes").code(), EACCES);
  EXPECT_EQ(must(local(fs()).disk_usage(stranger, dir)), std::nullopt);
  EXPECT_EQ(local(fs()).set_quota(stranger, dir, {.inodes = 1}).code(), EPERM);
}

TEST_P(StoredFilesystem, AQuotaRefusesOnlyWhatWouldPassIt) {
  const Ino home = make_dir(kRootIno, "home");
  const Ino inner = make_dir(home, "inner");
  const Ino file = make_file(inner, "file", std::string(kPageBytes, 'x'));
  must(local(fs()).set_quota({}, home, {.bytes = 3 * kPageBytes}));
  must(local(fs()).set_quota({}, home, {.inodes = 3}));
  EXPECT_EQ(free_bytes_at(fs(), file), 2 * kPageBytes);

  EXPECT_EQ(write_file(fs(), file, 1, std::string(3 * kPageBytes, 'y')).code(), EDQUOT);
  EXPECT_EQ(attr(file).size, kPageBytes);
  must(write_file(fs(), file, 2 * kPageBytes, std::string(2 * kPageBytes, 'y')));
  must(write_file(fs(), file, 2 * kPageBytes + 1, std::string(kPageBytes, 'z')));
  EXPECT_EQ(write_file(fs(), file, kPageBytes, "in the hole").code(), EDQUOT);
  EXPECT_EQ(local(fs()).append({}, file, "!").code(), EDQUOT);
  EXPECT_EQ(fallocate_file(fs(), file, 0, 0, 2 * kPageBytes).code(), EDQUOT);
  EXPECT_EQ(fallocate_file(fs(), file, 0, 0, 10 * kMiB).code(), EDQUOT);
  EXPECT_EQ(try_make(inner, "full", {.mode = S_IFREG, .contents = "x"}).code(), EDQUOT);
  make_file(inner, "empty");
  EXPECT_EQ(try_make(home, "fourth", {S_IFDIR}).code(), EDQUOT);
  make_file(kRootIno, "outside", "free");

  must(fs().set_attr({}, file, {.size = 1}));
  EXPECT_EQ(free_bytes_at(fs(), home), 2 * kPageBytes);
  must(local(fs()).set_quota({}, home, {Quota::kNoLimit, Quota::kNoLimit}));
  make_dir(home, "fourth");
  EXPECT_EQ(local(fs()).set_quota({}, home, {Quota::kNoLimit, Quota::kNoLimit}).code(), ENOENT);
}

TEST_P(StoredFilesystem, QuotasNestAndNoNameCrossesThem) {
  const Ino outer = make_dir(kRootIno, "outer");
  const Ino inner = make_dir(outer, "inner");
  const Ino below = make_dir(inner, "below");
  must(local(fs()).set_quota({}, outer, {.inodes = 4}));
  must(local(fs()).set_quota({}, inner, {.inodes = 100}));
  const Ino file = make_file(below, "file");
  make_file(inner, "last");
  EXPECT_EQ(try_make(below, "more", {S_IFREG}).code(), EDQUOT);

  EXPECT_EQ(fs().rename({}, {below, "file", outer, "file"}).code(), EXDEV);
  EXPECT_EQ(fs().link({}, file, {kRootIno, "file"}).code(), EXDEV);
  must(fs().link({}, file, {inner, "link"}));
  must(fs().rename({}, {below, "file", inner, "file"}));
  must(fs().rename({}, {outer, "inner", outer, "renamed"}));
  const std::vector<QuotaReport> reports = must(local(fs()).list_quotas({}, kRootIno));
  ASSERT_EQ(reports.size(), 2);
  EXPECT_EQ(reports[1].path, "outer/renamed");
  EXPECT_EQ(reports[1].used_inodes, 3);

  must(local(fs()).remove({}, outer, "renamed", {.reach = Reach::kTree}));
  EXPECT_EQ(must(fs().usage_at(outer)).free_inodes, 4);
  EXPECT_EQ(must(local(fs()).list_quotas({}, kRootIno)).size(), 1);
}

TEST_P(StoredFilesystem, AnOpenFileWithoutANameStillCountsInItsQuota) {
  const Ino home = make_dir(kRootIno, "home");
  must(local(fs()).set_quota({}, home, {.bytes = 2 * kPageBytes}));
  const Ino unlinked = make_file(home, "file", "x");
  must(fs().unlink({}, home, "file"));
  const Ino unnamed = must(fs().create({}, {home}, {0600}, O_TMPFILE)).attr.ino;
  must(write_file(fs(), unnamed, 0, "x"));
  EXPECT_EQ(write_file(fs(), unlinked, kPageBytes, "x").code(), EDQUOT);
  EXPECT_EQ(fs().link({}, unnamed, {kRootIno, "named"}).code(), EXDEV);
  must(fs().link({}, unnamed, {home, "named"}));
  EXPECT_EQ(free_bytes_at(fs(), home), 0);
  fs().forget(unlinked, 1);
  EXPECT_EQ(free_bytes_at(fs(), home), kPageBytes);
}

TEST_P(DurableFilesystem, TotalsAndQuotasOutlastAMount) {
  const Ino home = make_dir(kRootIno, "home");
  make_file(make_dir(home, "inner"), "file", "x");
  must(local(fs()).set_quota({}, home, {.inodes = 2}));
  const Totals before = must(local(fs()).totals({}, kRootIno));
  remount();
  EXPECT_EQ(must(local(fs()).totals({}, kRootIno)), before);
  EXPECT_EQ(try_make(home, "third", {S_IFREG}).code(), EDQUOT);
}

}  // namespace
}  // namespace bigdir::test
