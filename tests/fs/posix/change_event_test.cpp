#include "fs/change_event.h"

#include <fmt/core.h>

#include <set>

#include "fs/posix/fickle_store.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "support/expect.h"
#include "support/fake_environment.h"

namespace bigdir::test {
namespace {

constexpr Caller kVerb{.counts_lookups = false};
constexpr Caller kKernel{.is_checked = true, .client = Client::kKernel};

// The kernel has looked up dir, dir/file and other.
class ChangeEvents : public testing::Test, ChangeSubscriber {
 protected:
  using Lines = std::multiset<std::string>;

  ChangeEvents() { fs->subscribe(this); }
  ~ChangeEvents() override { fs->subscribe(nullptr); }

  // The changes in the one event that a call has raised.
  template <class T>
  Lines after(Result<T> result) {
    must(std::move(result));
    EXPECT_EQ(std::exchange(events, 0), lines.empty() ? 0 : 1);
    return std::exchange(lines, {});
  }

  FakeEnvironment environment;
  const std::unique_ptr<Store> store = open_memory({}, environment);
  Faults faults;
  const std::unique_ptr<LocalFilesystem> fs =
      must(open_posix(fickle_store(*store, faults), {}, environment));
  const Ino dir = must(fs->make(kKernel, {kRootIno, "dir"}, {S_IFDIR | 0755})).ino;
  const Ino file = must(fs->make(kKernel, {dir, "file"}, {S_IFREG | 0644})).ino;
  const Ino other = must(fs->make(kKernel, {kRootIno, "other"}, {S_IFDIR | 0755})).ino;
  int events = 0;
  Lines lines;

 private:
  void on_change(const ChangeEvent& event) override {
    ++events;
    must(fs->get_attr(kRootIno));  // It would hang if a lock were held.
    for (const auto& [kind, ino, name] : event.changes) {
      const char* which = ino == dir ? "dir" : ino == file ? "file" : ino == other ? "other" : "";
      lines.insert(kind == Change::Kind::kEntry      ? fmt::format("{}/{}", which, name)
                   : kind == Change::Kind::kContents ? fmt::format("contents of {}", which)
                                                     : fmt::format("attributes of {}", which));
    }
  }
};

TEST_F(ChangeEvents, FollowEveryChangeOfAnInode) {
  const Lines contents{"contents of file"};
  const Lines attributes{"attributes of file"};
  EXPECT_EQ(after(fs->write(kVerb, file, 0, "bytes")), contents);
  EXPECT_EQ(after(fs->copy_range(kVerb, file, file, {0, 5, 5})), contents);
  EXPECT_EQ(after(fs->fallocate(kVerb, file, 0, 0, 100)), contents);
  EXPECT_EQ(after(fs->open(kVerb, file, O_WRONLY | O_TRUNC)), contents);
  EXPECT_EQ(after(fs->set_attr(kVerb, file, {.mode = 0600})), attributes);
  EXPECT_EQ(after(fs->set_xattr(kVerb, file, "user.a", "v", XattrMode::kSet)), attributes);
  EXPECT_EQ(after(fs->remove_xattr(kVerb, file, "user.a")), attributes);
}

TEST_F(ChangeEvents, FollowEveryChangeOfAName) {
  EXPECT_EQ(after(fs->make(kVerb, {dir, "new"}, {S_IFREG})), Lines{"dir/new"});
  EXPECT_EQ(after(fs->rename(kVerb, {dir, "file", other, "moved"})),
            (Lines{"dir/file", "other/moved", "attributes of file"}));
  EXPECT_EQ(after(fs->link(kVerb, file, {other, "second"})),
            (Lines{"other/second", "attributes of file"}));
  EXPECT_EQ(after(fs->unlink(kVerb, other, "second")),
            (Lines{"other/second", "attributes of file"}));
  EXPECT_EQ(after(fs->make(kVerb, {other, "moved", /*replaces=*/true}, {S_IFREG})),
            (Lines{"other/moved", "attributes of file"}));
}

TEST_F(ChangeEvents, LeaveOutWhatNobodyCanHaveCached) {
  const Ino fresh = must(fs->make(kVerb, {dir, "fresh"}, {S_IFDIR | 0755})).ino;
  EXPECT_EQ(after(Status()), Lines{"dir/fresh"});
  EXPECT_EQ(after(fs->make(kVerb, {fresh, "new"}, {S_IFREG})), Lines());
  EXPECT_EQ(after(fs->unlink(kVerb, fresh, "new")), Lines());
  EXPECT_EQ(after(fs->rmdir(kVerb, dir, "fresh")), Lines{"attributes of dir"});
}

TEST_F(ChangeEvents, AreNotRaisedForTheKernelOrForAFailure) {
  EXPECT_EQ(after(fs->write(kKernel, file, 0, "bytes")), Lines());
  EXPECT_EQ(after(fs->rename(kKernel, {dir, "file", dir, "moved"})), Lines());
  EXPECT_EQ(fs->rmdir(kVerb, kRootIno, "dir").code(), ENOTEMPTY);
  EXPECT_EQ(events, 0);
}

TEST_F(ChangeEvents, FollowTheFreeingOfARemovedTree) {
  must(fs->remove(kVerb, kRootIno, "dir", {Reach::kTree}));
  must(fs->reclaim([](uint64_t /*files*/) { return Status(); }));
  fs->subscribe(nullptr);
  for (const char* line : {"/dir", "attributes of dir", "dir/file", "attributes of file"}) {
    EXPECT_TRUE(lines.contains(line)) << line;
  }
}

}  // namespace
}  // namespace bigdir::test
