#include "ops/bulk/walk.h"

#include <gmock/gmock.h>

#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "support/expect.h"

namespace bigdir::ops {
namespace {

using test::must;

// Changes the tree in the middle of a walk over /top.
class RacedWalk : public testing::Test, MemberSink, Problems {
 protected:
  void put(std::string_view name, std::string_view contents = "") {
    must(fs_->make({}, {top_, name, /*replaces=*/true},
                   {.mode = S_IFREG | 0644, .contents = contents}));
  }
  void remove_top() { must(fs_->remove({}, kRootIno, "top", {Reach::kTree})); }

  // Calls `change` when the first file has been visited.
  void walk_with(const Query& query, std::function<void()> change) {
    change_ = std::move(change);
    must(walk(paths_, must(paths_.find("top", LastLink::kFollow)), query, *this, *this));
  }

  const std::unique_ptr<LocalFilesystem> fs_ = must(open_posix(
      open_memory({.size_bytes = 16 * kMiB}, Environment::system()), {}, Environment::system()));
  const Paths paths_{*fs_, kRootIno, {}, Escape::kStayAtRoot};
  const Ino top_ = must(fs_->make({}, {kRootIno, "top"}, {.mode = S_IFDIR | 0755})).ino;
  std::vector<std::string> reported_;

 private:
  Status add(const Member& member) override {
    if (member.depth > 0 && change_) std::exchange(change_, nullptr)();
    return {};
  }
  void report(std::string_view /*path*/, const Error& error) override {
    reported_.push_back(error.message());
  }

  std::function<void()> change_;
};

TEST_F(RacedWalk, DeletesNoFileThatTookAListedName) {
  for (const char* name : {"a", "b"}) put(name);
  walk_with({.min_depth = 1, .deletes = true}, [&] {
    for (const char* name : {"a", "b"}) put(name, "fresh");
  });
  EXPECT_EQ(must(fs_->count_entries({}, top_)), 2);
}

TEST_F(RacedWalk, SaysThatItsTreeWasRemoved) {
  put("a");
  walk_with({.wanted = Wanted::kContents}, [&] { remove_top(); });
  EXPECT_THAT(reported_, testing::ElementsAre("it was removed as it was read"));
}

}  // namespace
}  // namespace bigdir::ops
