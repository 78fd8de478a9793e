#include "fs/posix/posix.h"

#include "base/log.h"
#include "fs/conformance/conformance.h"
#include "fs/conformance/operations/executors.h"
#include "fs/conformance/operations/generator.h"
#include "fs/posix/fickle_store.h"
#include "fs/ram/memory_store.h"
#include "support/fake_environment.h"

namespace bigdir::test {
namespace {

// A store in RAM that outlives its mounts, and restarts their transactions.
struct FickleSubject : Subject {
  std::unique_ptr<Filesystem> mount() override { return must(mount_with({.xattrs = true})); }
  Result<std::unique_ptr<LocalFilesystem>> mount_with(const PosixOptions& options) {
    return open_posix(fickle_store(*store, faults), options, environment);
  }

  FakeEnvironment environment;
  const std::unique_ptr<Store> store = open_memory({}, environment);
  Faults faults;
};

const auto kFickle = testing::Values(source_of<FickleSubject>());
INSTANTIATE_TEST_SUITE_P(RestartedTransactions, AnyFilesystem, kFickle);
INSTANTIATE_TEST_SUITE_P(RestartedTransactions, StoredFilesystem, kFickle);
INSTANTIATE_TEST_SUITE_P(RestartedTransactions, DurableFilesystem, kFickle);

class Posix : public testing::Test, protected FickleSubject {
 protected:
  Ino make(Ino dir, std::string_view name, uint32_t type) {
    return must(fs->make({}, {dir, name}, {type | 0755})).ino;
  }

  Result<Inode> stored(Ino ino) {
    return store->view([&](ReadTransaction& tx) { return tx.inode(ino); });
  }

  // Changes an inode behind the rules' back.
  void tamper(Ino ino, const std::function<void(Mutator&, Inode&)>& change) {
    Inode inode = must(stored(ino));
    must(store->update([&](WriteTransaction& tx) {
      Mutator& changes = *must(tx.admit({}));
      change(changes, inode);
      changes.put(inode);
      return Status();
    }));
  }

  // Walks the store itself, and checks what no system call shows. Collects each inode's names.
  void audit(ReadTransaction& tx, const Inode& dir, std::map<Ino, uint32_t>& name_counts) {
    uint64_t size = 0;
    std::vector<Ino> subdirectories;
    must(tx.list(dir, kListingStart, dir.next_stamp, [&](const Entry& entry) {
      const Inode child = must(tx.inode(entry.ino));
      ++name_counts[entry.ino];
      size += entry.name.size() + kEntryOverheadBytes;
      EXPECT_EQ(entry.type, child.attr.type());
      if (child.attr.is_directory()) subdirectories.push_back(entry.ino);
      if (child.attr.is_directory() || !dir.holds_linked_file) {
        EXPECT_EQ(child.parent, dir.ino());
        EXPECT_TRUE(child.attr.is_directory() || child.attr.links == 1);
      }
      return true;
    }));
    EXPECT_EQ(dir.attr.size, size);
    EXPECT_EQ(dir.attr.links, 2 + subdirectories.size());

    std::vector<Ino> indexed;
    must(tx.list_subdirectories(dir, kListingStart, [&](const Entry& entry) {
      indexed.push_back(entry.ino);
      return true;
    }));
    EXPECT_EQ(indexed, subdirectories);
    for (const Ino below : subdirectories) audit(tx, must(tx.inode(below)), name_counts);
  }

  uint64_t figure(const std::string& name) {
    Stats stats;
    fs->report(stats);
    return stats.at(name);
  }

  std::unique_ptr<Filesystem> fs = mount();
};

TEST_F(Posix, RestartsLeaveNoTrace) {
  FakeEnvironment steady_environment;
  const auto steady =
      must(open_posix(open_memory({}, steady_environment), {.xattrs = true}, steady_environment));
  FilesystemExecutor expected(*steady);
  FilesystemExecutor actual(*fs);
  const auto operations = random_operations({.seed = 3, .operations = 5000, .several_steps = true});
  EXPECT_EQ(first_disagreement(operations, expected, actual, Precision::kExact), "");
  EXPECT_GT(faults.restarts, operations.size());
  EXPECT_EQ(figure("holds.inodes"), 0);
}

TEST_F(Posix, ParentsLinkCountsAndFlagsStayRight) {
  int done = 0;
  for (const Operation& operation :
       random_operations({.seed = 4, .operations = 5000, .several_steps = true})) {
    (void)FilesystemExecutor(*fs).run(operation);
    if (++done % 100 != 0) continue;
    std::map<Ino, uint32_t> name_counts;
    must(store->view([&](ReadTransaction& tx) {
      audit(tx, must(tx.inode(kRootIno)), name_counts);
      return Status();
    }));
    for (const auto& [ino, count] : name_counts) {
      const Attr attr = must(stored(ino)).attr;
      ASSERT_EQ(count, attr.is_directory() ? 1 : attr.links);
    }
    ASSERT_EQ(figure("memory.inodes"), name_counts.size() + 1);
  }
}

TEST_F(Posix, TheRootIsMadeOnceAsAsked) {
  FickleSubject fresh;
  must(fresh.mount_with({.root_uid = 5, .root_gid = 6, .root_mode = 01777}));
  const Attr root = must(must(fresh.mount_with({}))->get_attr(kRootIno));
  EXPECT_EQ(root.uid, 5);
  EXPECT_EQ(root.gid, 6);
  EXPECT_EQ(root.mode, S_IFDIR | 01777);
}

TEST_F(Posix, ALostRootIsAnErrorAndNotAnEmptyFilesystem) {
  must(store->update([&](WriteTransaction& tx) {
    const Inode root = must(tx.inode(kRootIno));
    must(tx.admit({}))->destroy(root);
    return Status();
  }));
  EXPECT_EQ(mount_with({}).error().message(), "the root directory: it is missing or damaged");
}

TEST_F(Posix, OrphansOfACrashGoAtTheNextWritableMount) {
  const Ino file = make(kRootIno, "file", S_IFREG);
  const Ino dir = make(kRootIno, "dir", S_IFDIR);
  must(fs->unlink({}, kRootIno, "file"));
  must(fs->rmdir({}, kRootIno, "dir"));

  faults.read_only = true;
  fs = mount();
  EXPECT_TRUE(stored(file).ok());
  faults.read_only = false;
  fs = mount();
  EXPECT_EQ(stored(file).code(), ESTALE);
  EXPECT_EQ(stored(dir).code(), ESTALE);
}

TEST_F(Posix, ADamagedOrphanIsLoggedAndStopsNothing) {
  const Ino damaged = make(kRootIno, "a", S_IFREG);
  const Ino sound = make(kRootIno, "b", S_IFREG);
  for (const char* name : {"a", "b"}) must(fs->unlink({}, kRootIno, name));
  faults.damaged = {damaged};

  std::string log;
  const LogSink old_sink = set_log_sink([&](std::string_view line) { log += line; });
  fs = mount();
  set_log_sink(old_sink);
  EXPECT_EQ(log, "cannot free deleted inode 2: Input/output error");
  EXPECT_EQ(stored(sound).code(), ESTALE);
}

TEST_F(Posix, AReadOnlyStoreIsNeverChanged) {
  const auto operations = random_operations({.seed = 5, .several_steps = true});
  for (const Operation& operation : operations) (void)FilesystemExecutor(*fs).run(operation);
  faults.read_only = true;
  fs = mount();
  FilesystemExecutor executor(*fs);
  const Tree before = dump_tree(executor, Precision::kExact);

  EXPECT_TRUE(fs->traits().read_only);
  EXPECT_EQ(fs->make({}, {kRootIno, "new"}, {S_IFREG}).code(), EROFS);
  for (const Operation& operation : operations) (void)executor.run(operation);
  EXPECT_EQ(first_difference(before, dump_tree(executor, Precision::kExact)), "");
}

TEST_F(Posix, AFollowerIsReadyForTheWritersFirstAcl) {
  faults.read_only = faults.follows = true;
  EXPECT_TRUE(must(mount_with({.xattrs = false}))->traits().xattrs);
}

TEST_F(Posix, SecurityLabelsAreUnsupportedOnlyWhileThereCanBeNone) {
  const Ino file = make(kRootIno, "file", S_IFREG);
  EXPECT_EQ(fs->get_xattr({}, file, "security.selinux").code(), EOPNOTSUPP);
  must(fs->set_xattr({}, kRootIno, "security.selinux", "label", XattrMode::kCreate));
  EXPECT_EQ(fs->get_xattr({}, file, "security.selinux").code(), ENODATA);
  EXPECT_EQ(must(fs->get_xattr({}, kRootIno, "security.selinux")), "label");
}

TEST_F(Posix, XattrsCanBeOffOnlyWhileNoneAreStored) {
  fs = must(mount_with({.xattrs = false}));
  EXPECT_FALSE(fs->traits().xattrs);
  EXPECT_EQ(fs->set_xattr({}, kRootIno, "user.a", "v", XattrMode::kSet).code(), EOPNOTSUPP);
  must(mount()->set_xattr({}, kRootIno, "user.a", "v", XattrMode::kSet));
  EXPECT_EQ(must(must(mount_with({.xattrs = false}))->get_xattr({}, kRootIno, "user.a")), "v");
}

TEST_F(Posix, LinksStopAtTheLimit) {
  fs = must(mount_with({.max_links = 3}));
  const Ino dir = make(kRootIno, "dir", S_IFDIR);
  make(dir, "sub", S_IFDIR);
  const Ino file = make(kRootIno, "file", S_IFREG);
  for (const char* name : {"a", "b"}) must(fs->link({}, file, {dir, name}));

  EXPECT_EQ(fs->link({}, file, {dir, "c"}).code(), EMLINK);
  EXPECT_EQ(fs->make({}, {kRootIno, "more"}, {S_IFDIR}).code(), EMLINK);
  EXPECT_EQ(fs->rename({}, {dir, "sub", kRootIno, "more"}).code(), EMLINK);
  EXPECT_EQ(fs->rename({}, {kRootIno, "file", dir, "sub", RenameMode::kExchange}).code(), EMLINK);
  must(fs->rename({}, {kRootIno, "dir", kRootIno, "renamed"}));
}

TEST_F(Posix, ADamagedInodeIsListedWithoutAttributesOrAHold) {
  const Ino damaged = make(kRootIno, "damaged", S_IFREG);
  const Ino sound = make(kRootIno, "sound", S_IFREG);
  fs = mount();
  faults.damaged = {damaged};
  const auto listed =
      must(read_entries(*must(fs->open_dir({}, kRootIno)), kDotDotPosition, 9, Detail::kLookups));
  ASSERT_EQ(listed.size(), 2);
  for (const Listed& entry : listed) EXPECT_EQ(entry.attr.has_value(), entry.ino == sound);
  EXPECT_EQ(figure("holds.inodes"), 1);
  EXPECT_EQ(fs->lookup({}, kRootIno, "damaged").code(), EIO);
}

TEST_F(Posix, ACycleOfParentsIsAnErrorAndNoHang) {
  const Ino top = make(kRootIno, "top", S_IFDIR);
  const Ino middle = make(top, "middle", S_IFDIR);
  const Ino bottom = make(make(middle, "low", S_IFDIR), "bottom", S_IFDIR);
  make(kRootIno, "moved", S_IFDIR);
  tamper(top, [&](Mutator&, Inode& inode) { inode.parent = middle; });
  EXPECT_EQ(fs->rename({}, {kRootIno, "moved", bottom, "x"}).code(), EIO);
}

TEST_F(Posix, MalformedXattrsGiveEio) {
  tamper(kRootIno, [](Mutator& changes, Inode& inode) {
    changes.set_property(inode, Property::kXattrs, "not a set of attributes");
  });
  EXPECT_EQ(fs->list_xattrs({}, kRootIno).code(), EIO);
  EXPECT_EQ(fs->set_attr({}, kRootIno, {.mode = 0700}).code(), EIO);
}

}  // namespace
}  // namespace bigdir::test
