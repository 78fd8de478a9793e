#include "engine/btree/merge.h"

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <random>

#include "engine/btree/merge_cursor.h"
#include "support/expect.h"

namespace bigdir::test {
namespace {

using Records = std::map<Key, std::string>;
constexpr size_t kNodeBytes = 256;

// A tree in memory. It forgets the nodes that a merge drops, so a wrong drop fails a later read.
class TreeTest : public testing::Test, public MergeHost {
 protected:
  Result<NodeRef> read(const Pointer& node) override { return nodes_.at(node.segment.serial); }
  Result<Pointer> write(Key /*first*/, std::string_view payload) override {
    nodes_[++written_] = TRY(Node::parse(payload));
    return Pointer{{0, written_}, 0, static_cast<uint32_t>(payload.size())};
  }
  Status drop_node(const Pointer& node) override {
    EXPECT_EQ(nodes_.erase(node.segment.serial), 1U);
    return {};
  }
  Status drop_pointer(const Pointer& /*page*/) override { return Error(EINVAL); }
  Status add_pointer(const Pointer& /*page*/) override { return Error(EINVAL); }

  void put(Key key, const std::string& value) {
    std::string& kept = values_.emplace_back(value);
    *changes_->emplace(key).first = {kept.data(), static_cast<uint16_t>(kept.size()),
                                     KeyChange::State::kValue};
    expected_[key] = value;
  }
  void erase(Key key) {
    changes_->erase(key);
    expected_.erase(key);
  }
  void erase(KeyRange range) {
    changes_->erase(range);
    expected_.erase(expected_.lower_bound(range.begin), expected_.lower_bound(range.end));
  }
  void fill(uint64_t count) {
    for (uint64_t i = 0; i < count; ++i) put({1, i}, "0123456789");
    merge();
  }

  // Returns how many nodes it wrote.
  uint64_t merge(const std::vector<Key>& touched = {}) {
    const uint64_t before = written_;
    root_ = must(merge_tree(root_, *changes_, touched, kNodeBytes, *this));
    changes_ = std::make_unique<ChangeSet>();
    Records found;
    size_t reached = 0;
    must(for_each_node(
        root_, [&](const Pointer& node) { return read(node); },
        [&](const Subtree& at) -> Result<bool> {
          ++reached;
          for (size_t i = 0; at.node->level() == 0 && i < at.node->size(); ++i) {
            found[at.node->key(i)] = at.node->value(i);
          }
          return true;
        }));
    EXPECT_TRUE(found == expected_);
    EXPECT_EQ(reached, nodes_.size());
    return written_ - before;
  }

  // Puts a new layer of changes over the present one. No merge may follow.
  void freeze() { frozen_ = std::exchange(changes_, std::make_unique<ChangeSet>()); }

  // Stops and resumes the cursor after every `stride` records.
  void expect_cursor_shows_all(KeyRange range, size_t stride) {
    MergeCursor cursor(*changes_, *frozen_, range);
    std::vector<Records::value_type> found;
    const auto leaf_for = [&](Key key) {
      return find_leaf(root_, key, [&](const Pointer& node) { return read(node); });
    };
    for (size_t before = SIZE_MAX; std::exchange(before, found.size()) != found.size();) {
      must(cursor.scan(leaf_for, [&](Key key, std::string_view value, bool) -> Result<bool> {
        found.emplace_back(key, value);
        return found.size() % stride != 0;
      }));
    }
    EXPECT_TRUE(std::equal(found.begin(), found.end(), expected_.lower_bound(range.begin),
                           expected_.lower_bound(range.end)));
  }

  uint64_t height() { return must(read(root_))->level() + 1; }

  std::map<uint64_t, NodeRef> nodes_;
  Pointer root_;

 private:
  uint64_t written_ = 0;
  std::unique_ptr<ChangeSet> changes_ = std::make_unique<ChangeSet>();
  std::unique_ptr<ChangeSet> frozen_;
  std::deque<std::string> values_;
  Records expected_;
};

TEST_F(TreeTest, RandomBatchesAgreeWithAMap) {
  std::mt19937_64 random(7);
  const auto any_key = [&] { return Key::of(random() % 4, random() % 3, random() % 200); };
  for (int batch = 0; batch < 200 && !HasFailure(); ++batch) {
    for (uint64_t left = random() % 80; left > 0; --left) {
      const Key key = any_key();
      const uint64_t choice = random() % 100;
      if (choice < 70) {
        put(key, std::string(random() % (choice == 0 ? 600 : 30), static_cast<char>(random())));
      } else if (choice < 98) {
        erase(key);
      } else {
        erase(KeyRange{
            key, choice == 98 ? key.at(key.offset + random() % 50) : std::max(key, any_key())});
      }
    }
    merge();
  }
}

TEST_F(TreeTest, ACursorShowsTheNewestOfThreeLayers) {
  std::mt19937_64 random(7);
  const auto change_at_random = [&](const std::string& value) {
    for (int i = 0; i < 40; ++i) {
      const Key key{1, random() % 600};
      put({1, random() % 600}, value);
      erase(key);
      if (i % 8 == 0) erase(KeyRange{key, key.at(key.offset + random() % 60)});
    }
  };
  fill(500);
  change_at_random("older");
  freeze();
  for (int round = 0; round < 5; ++round) {
    for (const size_t stride : {1, 7, 1000}) {
      expect_cursor_shows_all({}, stride);
      expect_cursor_shows_all({{1, random() % 300}, {1, 300 + random() % 300}}, stride);
    }
    change_at_random(std::to_string(round));
  }
}

TEST_F(TreeTest, OneChangeOrTouchRewritesOnePath) {
  fill(5000);
  ASSERT_GE(height(), 3U);
  put({1, 2500}, "9876543210");
  EXPECT_EQ(merge(), height());
  EXPECT_EQ(merge({{1, 10}}), height());
  EXPECT_EQ(merge(), 0U);
}

TEST_F(TreeTest, DeletesJoinNodesUntilNoneIsLeft) {
  fill(5000);
  const size_t full = nodes_.size();
  for (uint64_t first = 1; first < 50; ++first) {
    for (uint64_t i = first; i < 5000; i += 50) erase(Key{1, i});
    merge();
  }
  EXPECT_LT(nodes_.size(), full / 10);
  erase(KeyRange{});
  merge();
  EXPECT_TRUE(root_.null());
}

TEST_F(TreeTest, ALeafInsideAnErasedRangeIsNotRead) {
  fill(5000);
  const Leaf leaf =
      must(find_leaf(root_, {1, 2500}, [&](const Pointer& node) { return read(node); }));
  for (auto& [serial, node] : nodes_) {
    if (node == leaf.node) node = nodes_.at(1);  // Which does not fit there.
  }
  erase(KeyRange{{1, 2000}, {1, 3000}});
  put({1, 2500}, "newer");
  merge();
}

TEST(ChangeSet, CountsAClusterForEachObjectThatLiesApart) {
  ChangeSet changes;
  for (uint64_t id = 0; id < 100; ++id)
    changes.emplace({id, 0}, id < 90 ? Spacing::kClose : Spacing::kApart);
  EXPECT_EQ(changes.clusters(), 11U);
}

TEST_F(TreeTest, AChildThatDoesNotFitItsParentIsDamage) {
  fill(100);
  std::swap(nodes_.at(1), nodes_.at(2));
  const Leaf leaf = must(find_leaf(root_, {1, 0}, [&](const Pointer& node) { return read(node); }));
  EXPECT_EQ(leaf.node, nullptr);
  EXPECT_TRUE(leaf.damage && leaf.damage->is(Error::kDamage));
}

}  // namespace
}  // namespace bigdir::test
