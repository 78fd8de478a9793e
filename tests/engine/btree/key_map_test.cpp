#include "engine/btree/key_map.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "engine/btree/change_set.h"

namespace bigdir::test {
namespace {

TEST(KeyMap, AgreesWithTheStandardMap) {
  std::mt19937_64 random(1);
  KeyMap<uint64_t> map;
  std::map<Key, uint64_t> model;
  uint64_t newest = 0;
  const auto any_key = [&] { return Key{random() % (newest + 2), random() % 3}; };
  for (uint64_t step = 1; step <= 20'000; ++step) {
    const uint64_t choice = random() % 1000;
    const Key key = choice < 200 ? Key{++newest, 0} : any_key();
    if (choice < 750) {
      const auto [value, is_new, before] = map.emplace(key);
      const auto [at, added] = model.try_emplace(key);
      ASSERT_EQ(is_new, added);
      ASSERT_EQ(value, at->second);
      ASSERT_EQ(before != nullptr, added && at != model.begin());
      ASSERT_TRUE(before == nullptr || before->first == std::prev(at)->first);
      value = at->second = step;
    } else if (choice < 998) {
      map.erase(key);
      model.erase(key);
    } else {
      const Key end{key.id + random() % 300, 3};
      map.erase(KeyRange{key, end});
      model.erase(model.lower_bound(key), model.lower_bound(end));
    }
    const Key probe = any_key();
    ASSERT_EQ(map.size(), model.size());
    ASSERT_EQ(map.find(probe) != nullptr, model.contains(probe));
    const auto next = model.upper_bound(probe);
    ASSERT_EQ(map.upper_bound(probe) == map.end(), next == model.end());
    ASSERT_TRUE(next == model.end() || map.upper_bound(probe)->second == next->second);
  }
  auto expected = model.begin();
  for (const auto& [key, value] : map) ASSERT_EQ(key, (expected++)->first);
  EXPECT_EQ(expected, model.end());
  map.erase(KeyRange{});
  EXPECT_TRUE(map.begin() == map.end());
}

TEST(ChangeSet, JoinsErasedRangesThatTouch) {
  ChangeSet changes;
  changes.erase(KeyRange{{1, 10}, {1, 20}});
  changes.erase(KeyRange{{1, 30}, {1, 40}});
  changes.erase(KeyRange{{1, 50}, {1, 60}});
  EXPECT_FALSE(changes.hides_any({{1, 20}, {1, 30}}));
  EXPECT_EQ(changes.next_hidden({1, 10}), (Key{1, 30}));
  changes.erase(KeyRange{{1, 20}, {1, 30}});
  changes.erase(KeyRange{{1, 52}, {1, 55}});
  EXPECT_EQ(changes.size(), 2U);
  EXPECT_EQ(changes.hidden_until({1, 10}), (Key{1, 40}));
  EXPECT_EQ(changes.hidden_until({1, 40}), std::nullopt);
  EXPECT_EQ(changes.hidden_until({1, 50}), (Key{1, 60}));
}

}  // namespace
}  // namespace bigdir::test
