#include <linux/posix_acl.h>

#include <functional>
#include <set>

#include "fs/conformance/operations/files.h"
#include "fs/local_filesystem.h"
#include "fs/posix/fickle_store.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "support/expect.h"
#include "support/fake_environment.h"

namespace bigdir::test {
namespace {

constexpr uint32_t kAlicesGroups[] = {50};
constexpr Caller kAlice{.uid = 1000, .gid = 1000, .groups = kAlicesGroups};
constexpr Caller kBob{.uid = 1001, .gid = 1001};

class TreeRemoval : public testing::Test, protected ChangeSubscriber {
 protected:
  std::unique_ptr<LocalFilesystem> mount() {
    return must(
        open_posix(fickle_store(*store, faults), {.xattrs = true, .root_mode = 0777}, environment));
  }

  Ino add(Ino dir, std::string_view name, uint32_t mode, const Caller& owner = kAlice) {
    return must(fs->make(Caller::checked(owner.uid, owner.gid).counting_lookups(false), {dir, name},
                         {mode}))
        .ino;
  }
  Ino add_directory(Ino dir, std::string_view name, const Caller& owner = kAlice) {
    return add(dir, name, S_IFDIR | 0755, owner);
  }
  // Enough that checking them takes several transactions. Returns them in listing order.
  std::vector<Ino> add_many_directories(Ino dir) {
    for (int i = 0; i < 400; ++i) add(add_directory(dir, std::to_string(i)), "file", S_IFREG);
    std::vector<Ino> made;
    for (const Listed& one : must(read_entries(*must(fs->open_dir({}, dir)), kDotDotPosition))) {
      made.push_back(one.ino);
    }
    return made;
  }

  Result<Freed> remove_top(const Caller& who = kAlice) {
    const auto run_meanwhile = [&] {
      return meanwhile ? std::exchange(meanwhile, {})() : Status();
    };
    return fs->remove(who, kRootIno, "top",
                      {.reach = Reach::kTree, .check_cancelled = run_meanwhile});
  }
  void reclaim() {
    must(fs->reclaim([](uint64_t) { return Status(); }));
  }
  uint64_t inodes() {
    const Usage usage = must(fs->usage());
    return usage.inodes - usage.free_inodes;
  }

  void on_change(const ChangeEvent& event) override {
    for (const Change& change : event.changes) changed.insert(change.ino);
  }

  FakeEnvironment environment;
  const std::unique_ptr<Store> store = open_memory({}, environment);
  Faults faults;
  std::unique_ptr<LocalFilesystem> fs = mount();
  const Ino top = add_directory(kRootIno, "top");
  std::function<Status()> meanwhile;  // Runs once, between two transactions of the check.
  std::set<Ino> changed;
};

TEST_F(TreeRemoval, FreesEveryInodeInTheEnd) {
  add_many_directories(add_directory(top, "deep"));
  EXPECT_EQ(must(remove_top()), Freed::kLater);
  EXPECT_EQ(fs->lookup({}, kRootIno, "top").code(), ENOENT);
  EXPECT_EQ(must(fs->get_attr(kRootIno)).links, 2);
  reclaim();
  EXPECT_EQ(inodes(), 1);
}

TEST_F(TreeRemoval, GoesOnAfterEveryCrash) {
  add_many_directories(top);
  must(remove_top());
  int crashes = 0;
  for (; inodes() > 1; ++crashes) {
    ASSERT_LT(crashes, 1000);
    int slices = 0;
    (void)fs->reclaim([&](uint64_t) { return ++slices < 50 ? Status() : Error(EINTR); });
    fs.reset();
    fs = mount();
  }
  EXPECT_GT(crashes, 1);
}

TEST_F(TreeRemoval, CorrectsTheCountsOfOutsideLinksAtOnce) {
  const Ino inner = add_directory(top, "inner");
  const Ino file = add(inner, "a", S_IFREG);
  for (const auto& [dir, name] : {std::pair(inner, "b"), {top, "c"}, {kRootIno, "kept"}}) {
    must(fs->link({}, file, {dir, name}));
  }
  fs->subscribe(this);
  must(remove_top());
  fs->subscribe(nullptr);
  EXPECT_EQ(must(fs->get_attr(file)).links, 1);
  EXPECT_TRUE(changed.contains(file));
  reclaim();
  EXPECT_EQ(inodes(), 2);
}

TEST_F(TreeRemoval, LeavesReferencedDirectoriesDeadAndReferencedFilesUsable) {
  const Ino inner = must(fs->make({}, {top, "inner"}, {S_IFDIR | 0777})).ino;
  const Ino file = must(fs->make({}, {inner, "file"}, {S_IFREG})).ino;
  add(kRootIno, "outside", S_IFREG);
  must(remove_top());
  EXPECT_EQ(fs->lookup({}, inner, "file").code(), ENOENT);
  EXPECT_EQ(fs->make({}, {inner, "new"}, {S_IFREG}).code(), ENOENT);
  EXPECT_EQ(fs->rename({}, {inner, "file", kRootIno, "out"}).code(), ENOENT);
  EXPECT_EQ(fs->rename({}, {kRootIno, "outside", inner, "in"}).code(), ENOENT);
  EXPECT_TRUE(must(names_in(*fs, inner)).empty());
  reclaim();
  EXPECT_EQ(must(fs->write({}, file, 0, "still open")), 10);
  fs->forget(file, 1);
  fs->forget(inner, 1);
  EXPECT_EQ(inodes(), 2);
}

TEST_F(TreeRemoval, LeavesNoNumberThatLeadsIntoTheTree) {
  const Ino inner = add_directory(top, "inner");
  const Ino file = add(inner, "file", S_IFREG);
  const Ino kept = add(kRootIno, "kept", S_IFREG);
  must(fs->link({}, kept, {top, "second"}));
  must(remove_top());
  // Without a writer, nothing frees the tree.
  fs.reset();
  faults.read_only = true;
  fs = mount();
  for (const Ino gone : {top, inner, file}) EXPECT_EQ(fs->lookup_number(gone).code(), ESTALE);
  EXPECT_EQ(must(fs->lookup_number(kept)).links, 1);
}

TEST_F(TreeRemoval, RefusesWhatTheUserCouldNotEmpty) {
  const Ino bobs = add_directory(add_directory(top, "a"), "bobs", kBob);
  add(bobs, "file", S_IFREG);
  const Result<Freed> refused = remove_top();
  ASSERT_EQ(refused.code(), EACCES);
  EXPECT_EQ(refused.error().message(), "a/bobs: Permission denied; nothing was removed");
  EXPECT_EQ(inodes(), 5);

  must(fs->unlink({}, bobs, "file"));
  must(remove_top());
}

TEST_F(TreeRemoval, HonoursStickyDirectories) {
  const Ino shared = add(top, "shared", S_IFDIR | S_ISVTX | 0777, {});
  for (int i = 0; i < 600; ++i) add(shared, std::to_string(i), S_IFREG);
  add(shared, "bobs", S_IFREG, kBob);
  EXPECT_EQ(remove_top().code(), EPERM);
  must(fs->unlink({}, shared, "bobs"));
  must(fs->set_attr({}, kRootIno, {.mode = S_ISVTX | 0777}));
  EXPECT_EQ(remove_top(kBob).code(), EPERM);
  must(remove_top());
}

TEST_F(TreeRemoval, HonoursGroupsAndAcls) {
  const Ino inner = add(top, "inner", S_IFDIR | 0770, {.gid = 50});
  add(inner, "file", S_IFREG);
  const auto set_acl = [&](uint16_t for_alice, uint16_t mask) {
    const std::string acl = acl_value({{ACL_USER_OBJ, 7},
                                       {ACL_USER, for_alice, kAlice.uid},
                                       {ACL_GROUP_OBJ, 7},
                                       {ACL_MASK, mask},
                                       {ACL_OTHER, 0}});
    must(fs->set_xattr({}, inner, kAccessAcl, acl, XattrMode::kSet));
  };
  must(fs->access(kAlice, inner, W_OK));
  set_acl(5, 7);
  EXPECT_EQ(remove_top().code(), EACCES);
  set_acl(7, 5);
  EXPECT_EQ(remove_top().code(), EACCES);
  set_acl(7, 7);
  must(remove_top());
}

TEST_F(TreeRemoval, SparesWhatIsMovedInBehindTheCheck) {
  const Ino checked = add_many_directories(top).front();
  add(add_directory(kRootIno, "bobs", kBob), "file", S_IFREG);
  meanwhile = [&] { return fs->rename({}, {kRootIno, "bobs", checked, "bobs"}); };
  EXPECT_EQ(remove_top().code(), EACCES);
}

TEST_F(TreeRemoval, SparesWhatIsMovedOutBehindTheCheck) {
  const Ino checked = add_many_directories(top).front();
  const std::string name = must(names_in(*fs, top)).front();
  meanwhile = [&] { return fs->rename({}, {top, name, kRootIno, "saved"}); };
  must(remove_top());
  reclaim();
  must(fs->lookup({}, checked, "file"));
}

TEST_F(TreeRemoval, ChangesNothingWhenCancelled) {
  add_many_directories(top);
  meanwhile = [] { return Error(EINTR); };
  EXPECT_EQ(remove_top().code(), EINTR);
  EXPECT_EQ(must(names_in(*fs, top)).size(), 400);
}

TEST_F(TreeRemoval, DoesNotRecheckADirectoryThatOnlyLosesAName) {
  const Ino checked = add_many_directories(top).front();
  add(checked, "other", S_IFREG);
  meanwhile = [&] {
    // Written past the filesystem, so only a second check of the directory would see this mode.
    must(store->update([&](WriteTransaction& tx) {
      Inode dir = must(tx.inode(checked));
      dir.attr.mode = S_IFDIR;
      must(tx.admit({}))->put(dir);
      return Status();
    }));
    return fs->unlink({}, checked, "other");
  };
  must(remove_top());
}

TEST_F(TreeRemoval, RechecksADirectoryWhoseModeChanges) {
  const Ino checked = add_many_directories(top).front();
  meanwhile = [&] { return must(fs->set_attr({}, checked, {.mode = 0555})), Status(); };
  EXPECT_EQ(remove_top().code(), EACCES);
}

}  // namespace
}  // namespace bigdir::test
