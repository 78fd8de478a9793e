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

TEST(NodeCache, WhenFullItKeepsALeafOnlyIfThatIsNeededAgain) {
  NodeBuilder builder;
  builder.add({}, std::string(8000, 'x'));
  const NodeRef node = must(Node::parse(builder.take(0, 8192)));
  const auto pointer = [](uint64_t number) { return Pointer{{0, number}, 0, 1}; };
  NodeCache cache(8 * kMiB);
  const auto holds = [&](uint64_t number) {
    return NodeCache::Reader(cache).peek(pointer(number)) != nullptr;
  };

  for (uint64_t number = 0; number < 2000; ++number) {
    cache.offer(pointer(number), node);
    if (number == 1900) cache.find(pointer(number));
    if (number == 1940) cache.offer(pointer(1910), node);
  }
  for (const uint64_t number : {100, 1900, 1910, 1999}) EXPECT_TRUE(holds(number)) << number;
  EXPECT_FALSE(holds(1920));
}

}  // namespace
}  // namespace bigdir::test
