// Random operations under `bigdir run`, against a filesystem in this process's memory.

#include <fmt/core.h>

#include <random>

#include "client/bypass/bypass_test.h"
#include "client/bypass/executor/channel.h"
#include "fs/conformance/operations/executors.h"
#include "fs/conformance/operations/generator.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "support/sanitizer.h"

namespace bigdir::test {
namespace {

// Has a process under `bigdir run` make the system calls. It is built as the tests are, and a
// sanitizer's runtime may rule out the bypass.
class BypassingExecutor final : public Executor {
 public:
  explicit BypassingExecutor(const std::string& root) {
    int ends[2];
    CHECK(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    socket_ = UniqueFd(ends[0]);
    const UniqueFd theirs(ends[1]);
    process_.emplace(
        fmt::format("exec {}{}/executor {} <&{}", kBypassing, BYPASS_PROGRAMS, root, ends[1]));
  }

  ~BypassingExecutor() override {
    ::shutdown(socket_.get(), SHUT_WR);
    const Ran ran = process_->wait();
    EXPECT_EQ(ran.code, 0) << ran.err;
  }

  Result<std::string> run(const Operation& operation) override {
    Channel channel(socket_.get());
    int code = 0;
    std::string value;
    if (!channel.send_operation(operation) || !channel.receive(code, value)) return Error(EPIPE);
    if (code != 0) return Error(code);
    return value;
  }

 private:
  UniqueFd socket_;
  std::optional<Process> process_;
};

// Gives each operation to one of two, at random.
class EitherExecutor final : public Executor {
 public:
  EitherExecutor(Executor& first, Executor& second) : first_(first), second_(second) {}

  Result<std::string> run(const Operation& operation) override {
    return (random_() % 2 == 0 ? first_ : second_).run(operation);
  }

 private:
  Executor& first_;
  Executor& second_;
  std::mt19937 random_;
};

void expect_like_the_model(uint64_t seed, Executor& actual, Executor& plain) {
  const bool root = ::geteuid() == 0;
  std::vector<Operation> operations = random_operations(
      {.seed = seed, .operations = 2000, .whiteouts = root, .several_steps = true, .owners = root});
  operations.insert(operations.begin(), {{.verb = Verb::kChown, .uid = geteuid(), .gid = getegid()},
                                         {.verb = Verb::kChmod, .mode = S_IRWXU}});
  const std::unique_ptr<Filesystem> fs = must(
      open_posix(open_memory({}, Environment::system()), {.xattrs = true}, Environment::system()));
  FilesystemExecutor model(*fs);
  EXPECT_EQ(first_disagreement(operations, model, actual), "");
  EXPECT_EQ(first_difference(dump_tree(model), dump_tree(plain)), "");
}

TEST_P(BypassOnEveryStore, RandomOperationsMatchTheModel) {
  mount_store();
  {
    SyscallExecutor plain(scratch_.path() + "/mnt");
    BypassingExecutor bypassing(scratch_.path() + "/mnt");
    expect_like_the_model(1, bypassing, plain);
  }
  EXPECT_TRUE(kSanitized || bypassed_calls() > 0);
}

TEST_P(BypassOnEveryStore, RandomOperationsOnBothPathsMatchTheModel) {
  mount_store();
  {
    SyscallExecutor plain(scratch_.path() + "/mnt");
    BypassingExecutor bypassing(scratch_.path() + "/mnt");
    EitherExecutor either(plain, bypassing);
    expect_like_the_model(2, either, plain);
  }
  EXPECT_TRUE(kSanitized || bypassed_calls() > 0);
}

}  // namespace
}  // namespace bigdir::test
