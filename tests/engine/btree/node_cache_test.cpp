#include "engine/btree/node_cache.h"

#include <gtest/gtest.h>

#include "support/expect.h"

namespace bigdir::test {
namespace {

TEST(NodeCache, ALongScanKeepsToTheBudgetAndSparesWhatIsInUse) {
  NodeBuilder builder;
  builder.add({}, std::string(1000, 'x'));
  const NodeRef node = must(Node::parse(builder.take(0, 2000)));
  const auto pointer = [](uint64_t number) { return Pointer{{0, number}, 0, 1}; };

  NodeCache cache(100 * kKiB);
  for (uint64_t number = 0; number < 5000; ++number) {
    cache.insert(pointer(number), node);
    if (number < 20) cache.find(pointer(number));
  }
  for (uint64_t number = 0; number < 20; ++number)
    EXPECT_TRUE(cache.find(pointer(number))) << number;
  Stats stats;
  cache.report(stats);
  EXPECT_LE(stats.at("cache.bytes"), 100 * kKiB);
}

}  // namespace
}  // namespace bigdir::test
