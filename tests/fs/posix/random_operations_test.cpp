// The comparisons that other tests rest on must be able to fail, and must reach every operation.

#include "fs/conformance/operations/generator.h"

#include <gtest/gtest.h>

#include "fs/conformance/operations/executors.h"
#include "fs/conformance/operations/kernel_reference.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "support/expect.h"

namespace bigdir::test {
namespace {

// A filesystem in RAM that claims to have done the operations of one kind, and has not.
class Shirker final : public Executor {
 public:
  explicit Shirker(std::optional<Verb> shirked) : shirked_(shirked) {}

  Result<std::string> run(const Operation& operation) override {
    if (operation.verb == shirked_) return std::string();
    return FilesystemExecutor(*fs_).run(operation);
  }

 private:
  const std::optional<Verb> shirked_;
  const std::unique_ptr<Filesystem> fs_ = must(
      open_posix(open_memory({}, Environment::system()), {.xattrs = true}, Environment::system()));
};

TEST(RandomOperations, EveryVerbBothSucceedsAndFails) {
  Shirker honest(std::nullopt);
  std::set<std::pair<Verb, bool>> seen;
  int successes = 0;
  for (const Operation& operation :
       random_operations({.operations = 4000, .several_steps = true})) {
    const bool ok = honest.run(operation).ok();
    seen.emplace(operation.verb, ok);
    successes += ok ? 1 : 0;
  }
  EXPECT_EQ(seen.size(), 2 * kVerbs);
  EXPECT_GT(successes, 2000);
}

TEST(RandomOperations, ADumpShowsAnyKindOfChangeThatWasLeftOut) {
  const std::vector<Operation> operations =
      random_operations({.operations = 2000, .several_steps = true});
  const auto dump_without = [&](std::optional<Verb> verb) {
    Shirker shirker(verb);
    for (const Operation& operation : operations) (void)shirker.run(operation);
    return dump_tree(shirker);
  };
  const Tree whole = dump_without(std::nullopt);
  for (uint8_t verb = 0; verb < raw(Verb::kSync); ++verb) {
    EXPECT_NE(first_difference(whole, dump_without(Verb{verb})), "") << int{verb};
  }
}

TEST(RandomOperations, TheKernelDisagreesWithAFilesystemThatLosesWrites) {
  Shirker shirker(Verb::kWrite);
  EXPECT_NE(disagreement_with_kernel({.syncs = false}, shirker), "");
}

}  // namespace
}  // namespace bigdir::test
