// Long runs: against the kernel, from several threads, and across remounts.

#include <atomic>
#include <thread>

#include "fs/conformance/conformance.h"
#include "fs/conformance/operations/executors.h"
#include "fs/conformance/operations/kernel_reference.h"

namespace bigdir::test {
namespace {

TEST_P(AnyFilesystem, RandomOperationsAgreeWithTheKernel) {
  const bool is_proxy = fs().traits().opens_files;
  FilesystemExecutor executor(fs());
  const Workload workload{.seed = 1 + static_cast<uint64_t>(GTEST_FLAG_GET(random_seed)),
                          .operations = 6000,
                          .xattrs = !is_proxy,
                          .several_steps = true,
                          .syncs = false};
  EXPECT_EQ(disagreement_with_kernel(workload, executor), "");
}

TEST_P(AnyFilesystem, ThreadsThatChangeADirectoryDisturbNoListing) {
  const Names stable = make_files(300, "stable");
  std::atomic<int> running = 3;
  const auto churn = [&](const std::string& name) {
    for (int round = 0; round < 300; ++round) {
      const Ino file = make_file(kRootIno, name, name);
      must(rename(name, name + "-moved"));
      EXPECT_EQ(contents(file), name);
      must(fs().unlink({}, kRootIno, name + "-moved"));
      fs().forget(file, 1);
    }
    --running;
  };
  const std::jthread threads[] = {std::jthread(churn, "a"), std::jthread(churn, "b"),
                                  std::jthread(churn, "c")};
  do {
    Names seen = names();
    std::erase_if(seen, [](const std::string& name) { return !name.starts_with("stable"); });
    ASSERT_EQ(seen, stable);
  } while (running > 0);
  EXPECT_EQ(names(), stable);
}

TEST_P(DurableFilesystem, ARemountChangesNothing) {
  const auto dump = [&] {
    FilesystemExecutor executor(fs());
    return dump_tree(executor, Precision::kExact);
  };
  int done = 0;
  for (const Operation& operation :
       random_operations({.seed = 2, .operations = 3000, .several_steps = true})) {
    (void)FilesystemExecutor(fs()).run(operation);
    if (++done % 500 != 0) continue;
    const Tree before = dump();
    ASSERT_GT(before.size(), 10);
    remount();
    ASSERT_EQ(first_difference(before, dump()), "") << "after " << done;
  }
}

TEST_P(DurableFilesystem, APositionStaysValidAcrossARemount) {
  make_files(1000);
  const std::vector<Listed> all = entries();
  remount();
  const auto rest = must(read_entries(*must(fs().open_dir({}, kRootIno)), all[499].position));
  EXPECT_TRUE(std::equal(rest.begin(), rest.end(), all.begin() + 500, all.end()));
}

TEST_P(DurableFilesystem, AnUnlinkedFileIsGoneAfterARemountAndItsNumberIsNotReused) {
  const Ino file = make_file(kRootIno, "file", "bytes");
  must(fs().unlink({}, kRootIno, "file"));
  remount();
  EXPECT_EQ(fs().get_attr(file).code(), ESTALE);
  EXPECT_GT(make_file(kRootIno, "file"), file);
}

}  // namespace
}  // namespace bigdir::test
