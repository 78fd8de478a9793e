#include <atomic>
#include <thread>

#include "base/blocking.h"
#include "fuse/server.h"
#include "memory/memory_store.h"
#include "mount/support/mount_test.h"
#include "posix/posix.h"

namespace bigdir::test {
namespace {

constexpr int kParallelCallers = 32;

// Memory that misbehaves while files of certain names exist in the working directory.
class AwkwardStore final : public Store {
 public:
  Status transact(absl::FunctionRef<Status(Transaction&)> step) override {
    if (std::filesystem::exists("wait-for-each-other")) {
      const BlockingScope blocking;
      ++arrived_;
      if (!eventually([&] { return arrived_ >= kParallelCallers; }, std::chrono::seconds(20))) {
        ::_exit(1);
      }
    }
    return inner_->transact(step);
  }
  Status sync() override { return std::filesystem::exists("no-sync") ? Error(ENOSYS) : Status(); }
  bool read_only() const override { return false; }
  bool holds_xattrs() const override { return false; }
  Result<Usage> usage() override { return inner_->usage(); }
  void report(Stats& /*stats*/) override {}
  Status close() override {
    if (!std::filesystem::exists("fail-to-close")) return {};
    std::this_thread::sleep_for(std::chrono::milliseconds(1500));
    return Error(EIO, "the disk fell off");
  }

 private:
  const std::unique_ptr<Store> inner_ = open_memory({}, Environment::system());
  std::atomic<int> arrived_ = 0;
};

Mounted mount_awkward_store() {
  const auto serve = [] {
    const auto fs = must(open_posix(std::make_unique<AwkwardStore>(), {.root_uid = ::geteuid()},
                                    Environment::system()));
    const std::string mountpoint = std::filesystem::absolute("mnt");
    return fuse::serve(*fs, mountpoint, {.source_name = "awkward"}, -1, [] {}).code();
  };
  return {std::make_unique<Process>(serve), "mnt"};
}

using SlowStore = MountTest;

TEST_F(SlowStore, ManyLookupsInOneDirectoryWaitAtOnce) {
  Mounted awkward = mount_awkward_store();
  sh("stat mnt && touch wait-for-each-other");
  std::atomic<int> answered = 0;
  {
    std::vector<std::jthread> callers;
    for (int i = 0; i < kParallelCallers; ++i) {
      callers.emplace_back([&, path = "mnt/" + std::to_string(i)] {
        if (errno_of(::access(path.c_str(), F_OK)) == ENOENT) ++answered;
      });
    }
  }
  EXPECT_EQ(answered, kParallelCallers);
  awkward.unmount();
}

TEST_F(SlowStore, NoErrorTurnsLaterSyncsIntoSuccesses) {
  Mounted awkward = mount_awkward_store();
  sh("touch no-sync mnt/a");
  for (const std::string path : {"mnt/a", "mnt/a", "mnt", "mnt"}) {
    EXPECT_EQ(errno_of(::fsync(open_file(path, O_RDONLY).get())), EOPNOTSUPP);
  }
  awkward.unmount();
}

TEST_F(SlowStore, UmountWaitsForClosingAndReportsItsFailure) {
  Mounted awkward = mount_awkward_store();
  sh("touch fail-to-close");
  EXPECT_EQ(refusal("bigdir umount mnt"),
            "bigdir: mnt: unmounted, but closing failed: the disk fell off\n");
  EXPECT_EQ(awkward.server().wait().code, EIO);
}

}  // namespace
}  // namespace bigdir::test
