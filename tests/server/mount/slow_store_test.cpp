#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <list>
#include <thread>

#include "base/blocking.h"
#include "base/interrupt.h"
#include "engine/backend/file/file_backend.h"
#include "engine/backend/forwarding_backend.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "fs/volume/volume.h"
#include "server/fuse/request_class.h"
#include "server/fuse/request_loop.h"
#include "server/mount/support/mount_test.h"
#include "server/server.h"

extern "C" [[gnu::weak]] void __sanitizer_print_stack_trace();

namespace bigdir::test {
namespace {

constexpr int kParallelCallers = 32;
// A sanitizer keeps memory of its own for each byte.
const bool kIsSanitized = &__sanitizer_print_stack_trace != nullptr;

// Memory that misbehaves while files of certain names exist in the working directory.
class AwkwardStore final : public Store {
 public:
  Status run_view(ReadBody body) override {
    return run_update([&](WriteTransaction& tx) { return body(tx); });
  }
  Status run_update(WriteBody body) override {
    if (std::filesystem::exists("wait-for-each-other")) {
      const BlockingScope blocking;
      ++arrived_;
      if (!eventually([&] { return arrived_ >= kParallelCallers; }, std::chrono::seconds(20))) {
        ::_exit(1);
      }
    }
    if (std::filesystem::exists("steps-fail")) {
      put_file("has-failed", "");
      return Error(EIO, "the store is away");
    }
    if (serves_large_request()) TRY(wait_out_outage());
    ++steps_;
    return inner_->run_update(body);
  }
  Status sync() override {
    TRY(wait_out_outage());
    return std::filesystem::exists("no-sync") ? Error(ENOSYS) : Status();
  }
  bool read_only() const override { return false; }
  bool holds_xattrs() const override { return false; }
  Result<Usage> usage() override { return inner_->usage(); }
  void report(Stats& stats) override {
    stats["steps"] = steps_;
    stats["waiting"] = waiting_;
  }
  Status close() override {
    if (!std::filesystem::exists("fail-to-close")) return {};
    std::this_thread::sleep_for(std::chrono::milliseconds(1500));
    return Error(EIO, "the disk fell off");
  }

 private:
  // No other is a BlockingScope from its start.
  static bool serves_large_request() {
    return BlockingObserver::current == nullptr && must(read_text_file("/proc/thread-self/comm"))
                                                       .starts_with(fuse::RequestLoop::kThreadName);
  }

  Status wait_out_outage() {
    ++waiting_;
    Status waited;
    while (std::filesystem::exists("outage") && (waited = check_interrupt()).ok()) {
      Environment::system().sleep(kInterruptPollGap / 5);
    }
    --waiting_;
    return waited;
  }

  const std::unique_ptr<Store> inner_ = open_memory({}, Environment::system());
  std::atomic<int> arrived_ = 0;
  std::atomic<uint64_t> steps_ = 0;
  std::atomic<uint64_t> waiting_ = 0;
};

// A volume's file, whose host has no space while `host-is-full` exists.
class CrowdedBackend final : public ForwardingBackend {
 public:
  explicit CrowdedBackend(std::unique_ptr<Backend> file)
      : ForwardingBackend(*file), file_(std::move(file)) {}

  Status write(SegmentId segment, uint64_t offset, std::string_view bytes) override {
    if (std::filesystem::exists("host-is-full")) return Error(ENOSPC);
    return file_->write(segment, offset, bytes);
  }

 private:
  const std::unique_ptr<Backend> file_;
};

Mounted mount_store(const std::function<std::unique_ptr<Store>()>& open_store,
                    const fuse::Options& options) {
  const auto serve = [&] {
    auto fs = must(open_posix(open_store(), {.root_uid = ::geteuid()}, Environment::system()));
    LocalFilesystem* local = fs.get();
    const std::string mountpoint = std::filesystem::absolute("mnt");
    const UniqueFd stop = open_file("stop", O_RDWR);
    return server::serve({std::move(fs), local}, mountpoint, options, stop.get(), [] {}).code();
  };
  CHECK(::mkfifo("stop", 0600) == 0);
  return {std::make_unique<Process>(serve), "mnt"};
}

Mounted mount_awkward_store(uint64_t memory_bytes = kGiB, const std::string& flag = "rw") {
  return mount_store(
      [] { return std::make_unique<AwkwardStore>(); },
      {.source_name = "awkward", .kernel_flags = {flag}, .memory_bytes = memory_bytes});
}

// The server's own count of served requests will not do, since a caller makes others on its way.
bool has_waiters(const Mounted& awkward, uint64_t in_store, uint64_t queued = 0) {
  return eventually([&] {
    Stats stats = awkward.stats();
    return stats["waiting"] == in_store && stats["server.queued_requests"] == queued;
  });
}

// Exits with the errno of an fsync, having caught each of the signals that the tests send.
int sync_with_handlers() {
  struct sigaction action{};
  action.sa_handler = [](int) {};
  for (const int number : {SIGINT, SIGALRM, SIGURG}) ::sigaction(number, &action, nullptr);
  return errno_of(
      ::fsync(open_file("mnt/" + std::to_string(::getpid()), O_RDONLY | O_CREAT).get()));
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

TEST_F(SlowStore, WritersInAnOutageQueueOutsideMemoryAndHoldUpNobody) {
  constexpr uint64_t kMemoryBytes = 16 * kMiB;
  constexpr unsigned kWriters = 24;
  const unsigned width = fuse::concurrency_limit(fuse::RequestClass::kLargeWrites, kMemoryBytes);
  Mounted awkward = mount_awkward_store(kMemoryBytes);
  const auto bytes_of = [](unsigned writer) {
    return std::string(kMiB, static_cast<char>(writer));
  };
  const uint64_t resident_before = awkward.stats()["server.resident_bytes"];
  put_file("outage", "");
  std::list<Process> writers;
  for (unsigned i = 0; i < kWriters; ++i) {
    writers.emplace_back([&] { return put_file("mnt/" + std::to_string(i), bytes_of(i)), 0; });
    ASSERT_TRUE(has_waiters(awkward, std::min(i + 1, width), i + 1 - std::min(i + 1, width)));
  }
  if (!kIsSanitized) {
    EXPECT_LT(awkward.stats()["server.resident_bytes"], resident_before + kMemoryBytes);
  }
  EXPECT_EQ(sh("echo x >mnt/small && ls mnt | wc -l"), std::to_string(kWriters + 1) + "\n");

  // One that is served, and one that is queued.
  for (Process* killed : {&writers.front(), &writers.back()}) {
    killed->signal(SIGTERM);
    EXPECT_EQ(killed->wait().code, 128 + SIGTERM);
  }
  std::filesystem::remove("outage");
  for (Process& writer : writers) writer.wait();
  for (unsigned i = 1; i + 1 < kWriters; ++i) {
    EXPECT_TRUE(must(read_text_file("mnt/" + std::to_string(i))) == bytes_of(i)) << i;
  }
  awkward.unmount();
}

TEST_F(SlowStore, CtrlCEndsAWaitAndTimersDoNot) {
  Mounted awkward = mount_awkward_store();
  put_file("outage", "");
  Process patient(sync_with_handlers);
  ASSERT_TRUE(has_waiters(awkward, 1));
  Process stopped(sync_with_handlers);
  ASSERT_TRUE(has_waiters(awkward, 2));
  for (const int number : {SIGALRM, SIGURG}) {
    patient.signal(number);
    stopped.signal(number);
  }
  stopped.signal(SIGINT);
  EXPECT_EQ(stopped.wait().code, EINTR);
  EXPECT_TRUE(patient.running());
  std::filesystem::remove("outage");
  EXPECT_EQ(patient.wait().code, 0);
  awkward.unmount();
}

TEST_F(SlowStore, AStopSignalEndsTheMountWhileRequestsWait) {
  Mounted awkward = mount_awkward_store();
  put_file("outage", "");
  Process waiting(sync_with_handlers);
  ASSERT_TRUE(has_waiters(awkward, 1));
  put_file("stop", "x");
  awkward.expect_clean_exit();
  EXPECT_EQ(waiting.wait().code, ENOTCONN);
}

// Dirties a page while the store fails, and exits with the errno of msync.
int sync_a_mapping() {
  const UniqueFd file = open_file("mnt/a", O_RDWR);
  auto* page = static_cast<char*>(::mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, file.get(), 0));
  *page = 'y';
  put_file("steps-fail", "");
  return errno_of(::msync(page, 1, MS_SYNC));
}

TEST_F(SlowStore, DirtyPagesOutlastAFailureThatPasses) {
  Mounted awkward = mount_awkward_store();
  put_file("mnt/a", "x");
  Process writer(sync_a_mapping);
  for (int failures = 0; failures < 2; ++failures) {
    ASSERT_TRUE(eventually([] { return std::filesystem::remove("has-failed"); }));
  }
  std::filesystem::remove("steps-fail");
  EXPECT_EQ(writer.wait().code, 0);
  EXPECT_EQ(sh("bigdir cat mnt/a"), "y");
  awkward.unmount();
}

TEST_F(SlowStore, DirtyPagesOutlastAFullHost) {
  constexpr size_t kMappedBytes = 8 * kMiB;
  sh("bigdir create data.bigdir");
  const auto open_store = [] {
    auto file = must(open_file_backend("data.bigdir", OpenMode::kWrite));
    return must(open_volume(std::make_unique<CrowdedBackend>(std::move(file)),
                            {.dirty_bytes = kMiB}, Environment::system()));
  };
  Mounted oversubscribed = mount_store(open_store, {.source_name = "oversubscribed"});
  sh("truncate -s 8M mnt/a && touch host-is-full");
  Process writer([] {
    const UniqueFd file = open_file("mnt/a", O_RDWR);
    void* pages = ::mmap(nullptr, kMappedBytes, PROT_WRITE, MAP_SHARED, file.get(), 0);
    std::memset(pages, 'x', kMappedBytes);
    return errno_of(::msync(pages, kMappedBytes, MS_SYNC));
  });
  // By the time that a later caller is told of the full host, so are the pages that wait.
  ASSERT_TRUE(eventually([&] { return oversubscribed.stats()["dirty.stalls"] > 0; }));
  EXPECT_EQ(errno_of(::fsync(open_file("mnt", O_RDONLY).get())), ENOSPC);
  std::filesystem::remove("host-is-full");
  EXPECT_EQ(writer.wait().code, 0);
  oversubscribed.unmount();
  sh("bigdir cat data.bigdir:/a | cmp - <(head -c 8M /dev/zero | tr '\\0' x)");
}

TEST_F(SlowStore, AStopSignalGivesUpOnDirtyPagesAndSaysSo) {
  Mounted awkward = mount_awkward_store();
  put_file("mnt/a", "x");
  Process writer(sync_a_mapping);
  ASSERT_TRUE(eventually([] { return std::filesystem::exists("has-failed"); }));
  put_file("stop", "x");
  const Ran server = awkward.server().wait();
  EXPECT_EQ(server.code, EIO);
  EXPECT_THAT(server.err, testing::HasSubstr("has already written: the store is away"));
  EXPECT_NE(writer.wait().code, 0);
}

TEST_F(SlowStore, MoreLockWaitersThanThreadsAllGetTheirTurn) {
  const unsigned width = fuse::concurrency_limit(fuse::RequestClass::kLockWaits, 16 * kMiB);
  sh("mkdir source && touch source/{oversubscribed,last}");
  mount("-o memory=16M source");
  const auto lock = [](const char* path) {
    return [=] { return errno_of(::flock(open_file(path, O_RDONLY).get(), LOCK_EX)); };
  };
  const UniqueFd oversubscribed = open_file("source/oversubscribed", O_RDONLY);
  const UniqueFd last = open_file("source/last", O_RDONLY);
  ASSERT_EQ(::flock(oversubscribed.get(), LOCK_EX) + ::flock(last.get(), LOCK_EX), 0);
  std::list<Process> crowd;
  const auto has_requests = [&](uint64_t queued) {
    return eventually([&] {
      Stats stats = mounted().stats();
      return stats["server.served_requests"] == width && stats["server.queued_requests"] == queued;
    });
  };
  while (crowd.size() < width) crowd.emplace_back(lock("mnt/oversubscribed"));
  for (Process& waiter : crowd) ASSERT_TRUE(waiter.enters_call(SYS_flock));
  ASSERT_TRUE(has_requests(0));
  Process latecomer(lock("mnt/last"));
  ASSERT_TRUE(has_requests(1));
  ::flock(last.get(), LOCK_UN);
  EXPECT_EQ(latecomer.wait().code, 0);
  ::flock(oversubscribed.get(), LOCK_UN);
  for (Process& waiter : crowd) EXPECT_EQ(waiter.wait().code, 0);
}

TEST_F(SlowStore, NoErrorTurnsLaterSyncsIntoSuccesses) {
  Mounted awkward = mount_awkward_store();
  sh("touch no-sync mnt/a");
  for (const std::string path : {"mnt/a", "mnt/a", "mnt", "mnt"}) {
    EXPECT_EQ(errno_of(::fsync(open_file(path, O_RDONLY).get())), EOPNOTSUPP);
  }
  awkward.unmount();
}

TEST_F(SlowStore, ChangesWhoseDirsyncFailedShowAllTheSame) {
  Mounted awkward = mount_awkward_store(kGiB, "dirsync");
  sh("cd mnt && mkdir dir && echo new >new && echo old >old && touch gone linked && ln gone kept "
     "&& stat . * && ! stat made && touch ../no-sync");
  EXPECT_EQ(errno_of(::rename("mnt/new", "mnt/old")), EOPNOTSUPP);
  EXPECT_EQ(errno_of(::unlink("mnt/gone")), EOPNOTSUPP);
  EXPECT_EQ(errno_of(::rmdir("mnt/dir")), EOPNOTSUPP);
  EXPECT_EQ(errno_of(::link("mnt/linked", "mnt/link")), EOPNOTSUPP);
  EXPECT_EQ(errno_of(::mknod("mnt/made", S_IFREG | 0644, 0)), EOPNOTSUPP);
  EXPECT_EQ(sh("cd mnt && stat -c %h . kept linked"), "2\n1\n2\n");
  using std::filesystem::exists;
  EXPECT_TRUE(eventually([] {
    return !exists("mnt/new") && !exists("mnt/gone") && !exists("mnt/dir") && exists("mnt/made");
  }));
  EXPECT_EQ(sh("cat mnt/old"), "new\n");
  awkward.unmount();
}

TEST_F(SlowStore, AWriteWithoutPrivilegesIsOneStep) {
  constexpr uint64_t kWrites = 100;
  Mounted awkward = mount_awkward_store();
  Process writer([] {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    std::array<__user_cap_data_struct, 2> none{};
    CHECK(::syscall(SYS_capset, &header, none.data()) == 0);
    const UniqueFd file = open_file("mnt/a", O_WRONLY | O_CREAT);
    for (uint64_t i = 0; i < kWrites; ++i) CHECK(::write(file.get(), "x", 1) == 1);
    return 0;
  });
  EXPECT_EQ(writer.wait().code, 0);
  EXPECT_THAT(awkward.stats()["steps"],
              testing::AllOf(testing::Ge(kWrites), testing::Lt(2 * kWrites)));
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
