// Volumes whose checksums are all valid, and whose records contradict each other.

#include "engine/backend/file/file_backend.h"
#include "fs/local_filesystem.h"
#include "fs/posix/notes.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "fs/volume/name_index/run.h"
#include "fs/volume/rig/volume_test.h"

namespace bigdir::test {
namespace {

class Hostile : public VolumeTest {
 protected:
  void SetUp() override {
    open_ = {};
    disk_ = must(make_sample_volume(Ending::kClosed));
    mount();
  }

  void forge(const std::function<Status(kv::WriteTransaction&)>& change) {
    must(engine().update([&](kv::WriteTransaction& tx) -> Status {
      TRY(engine().admit(tx, 0, Intent::kGrow));
      return change(tx);
    }));
  }
  void put(Key key, std::string_view value) {
    forge([&](kv::WriteTransaction& tx) { return tx.put(key, value), Status(); });
  }
  void erase(Key key) {
    forge([&](kv::WriteTransaction& tx) { return tx.erase(key), Status(); });
  }
  std::string get(Key key) {
    std::string value;
    forge([&](kv::WriteTransaction& tx) -> Status { return value = *TRY(tx.get(key)), Status(); });
    return value;
  }
  void edit(Ino ino, const std::function<void(Inode&)>& change) {
    Inode inode = must(decode_inode(ino, get(inode_key(ino))));
    change(inode);
    put(inode_key(ino), encode_inode(inode).view());
  }
  void add_entry(Ino dir, std::string_view name, Ino ino, FileType type) {
    must(open_.volume->update([&](WriteTransaction& tx) -> Status {
      Inode parent = TRY(tx.inode(dir));
      Mutator& changes = *TRY(tx.admit({}));
      changes.add_entry(parent, name, ino, type);
      parent.attr.links += type == FileType::kDirectory ? 1 : 0;
      changes.put(parent);
      return {};
    }));
  }

  // It must also be possible to walk it and to salvage it. Then starts over with a sound volume.
  void expect_problem(const std::string& wanted) {
    SCOPED_TRACE(wanted);
    must(fs().sync(kRootIno));
    const std::shared_ptr<SimDisk> image = disk_->crash(1);
    std::string found;
    for (const Problem& problem : must(check_sim_volume(*image)).problems) {
      found += problem.path + ": " + problem.message + '\n';
    }
    EXPECT_THAT(found, testing::HasSubstr(wanted));
    const auto copy =
        must(open_posix(open_memory({}, environment_), {.xattrs = true}, environment_));
    EXPECT_GE(must(salvage_volume(*must(read_sim_backend(*image)), *copy)).files, 64);
    remount();
    EXPECT_LT(tree_of(fs()).size(), 100);
    SetUp();
  }
};

TEST_F(Hostile, CheckFindsWrongCounts) {
  edit(at("linked"), [](Inode& inode) { ++inode.attr.links; });
  expect_problem("/linked: it has 2 names, but should have 3");
  edit(at("deep"), [](Inode& inode) { ++inode.attr.links; });
  expect_problem("/deep: it has 1 subdirectories, but 4 links");
  edit(at("many"), [](Inode& inode) { inode.entries = 1; });
  expect_problem("/many: 59 entries can be read, of 1");
  edit(at("many"), [](Inode& inode) { ++inode.attr.size; });
  expect_problem("/many: its size should be");
  edit(at("data"), [](Inode& inode) { inode.attr.blocks += 8; });
  expect_problem("/data: 2 pages of its data can be found, of 3");
  forge([](kv::WriteTransaction& tx) { return ++tx.counters()[kInodeCount], Status(); });
  expect_problem("70 inodes can be read, of 71");
  forge([](kv::WriteTransaction& tx) { return tx.counters()[kNextIno] = 50, Status(); });
  expect_problem("its number has not been given out");
}

TEST_F(Hostile, CheckFindsRecordsThatDisagree) {
  edit(at("data"), [](Inode& inode) { inode.attr.size = 100; });
  expect_problem("/data: damaged page: it lies beyond the end");
  edit(at("data"), [](Inode& inode) { inode.attr.size = 7000; });
  expect_problem("damaged page: it is too long");
  put(page_key(at("data"), 0), get(page_key(at("sparse"), 0)));
  expect_problem("it belongs elsewhere");
  edit(at("pipe"), [](Inode& inode) { inode.attr.mode = S_IFSOCK; });
  expect_problem("/pipe: its entry has the wrong type");
  edit(at("deep/er"), [](Inode& inode) { inode.holds_linked_file = false; });
  expect_problem("its directory does not know");
  erase(record_key(RecordKind::kSubdirectory, at("deep"), raw(kFirstNamePosition)));
  expect_problem("/deep: its list of subdirectories is wrong");
  erase(property_range(at("soft"), Property::kSymlinkTarget).begin);
  expect_problem("/soft: its target is lost");
  erase(property_range(at("tagged"), Property::kXattrs).begin);
  expect_problem("/tagged: its extended attributes are lost");
  erase(inode_key(at("data")));
  expect_problem("/data: its attributes are lost");
  put(orphan_key(at("data")), {});
  expect_problem("/data: it is wrongly listed as deleted");
  edit(at("data"), [](Inode& inode) { inode.attr.links = 0; });
  expect_problem("/data: it was deleted, and will never be freed");
  add_entry(at("deep"), "er", at("data"), FileType::kRegular);
  expect_problem("/deep: it has the name 'er' twice");
  put(Key::of(9, 1, 1), "?");
  expect_problem("of no known kind");
}

TEST_F(Hostile, CheckFindsWrongTotalsAndLinks) {
  erase(note_record(posix::note_key(posix::NoteList::kFolded, at("many"))));
  put(note_record(posix::note_key(posix::NoteList::kUnfolded, at("many"))),
      posix::encode_unfolded({.files = 1}));
  expect_problem("/many: its totals are wrong");
  edit(at("data"), [](Inode& inode) { inode.position = Position{99}; });
  expect_problem("/data: it does not know where its name is");
  const posix::Link nowhere{kRootIno, Position{99}};
  put(note_record(posix::further_name_key(at("data"), nowhere)),
      posix::encode_link(nowhere).view());
  expect_problem("/data: it lists a name that it does not have");
}

TEST_F(Hostile, CheckFindsAnIndexThatMissesAName) {
  const Ino many = at("many");
  const bigdir::Run run = must(decode_manifest(get(Manifest::key(many)))).runs.at(0);
  put(run.filter_key(many, 0), std::string(sizeof(Filter), '\0'));
  expect_problem("/many: damaged name index: a name is out of place");
  put(entry_key(many, kFirstNamePosition),
      encode_entry("file-X", at("many/file-0"), FileType::kRegular).view());
  expect_problem("/many: damaged name index: it does not match the entries");
  erase(run.bucket_key(many, 3));
  expect_problem("/many: damaged name index: a record is missing");
}

TEST_F(Hostile, CheckFindsAWrongRecordOfSpace) {
  unmount();
  const auto backend =
      must(open_disk_backend(disk_->open(), "sim", OpenMode::kWrite, environment_));
  Superblock superblock = must(decode_superblock(must(backend->read_superblock())));
  UsageTable usage_table;
  must(usage_table.load(*backend, superblock.checkpoint.usage_table));
  superblock.checkpoint.tree = usage_table.list_snapshots().at(0).checkpoint.tree;
  must(backend->write_superblock(encode_superblock(superblock)));
  EXPECT_THAT(must(check_volume(*backend)).problems,
              testing::Contains(
                  testing::Field(&Problem::message, testing::HasSubstr("bytes in use, but"))));
}

TEST_F(Hostile, ADirectoryThatLeadsBackToItsAncestorEndsEveryWalk) {
  add_entry(at("deep/er"), "loop", at("deep"), FileType::kDirectory);
  EXPECT_EQ(ino_at(fs(), "deep/er/loop").code(), EIO);
  EXPECT_EQ(fs().rename({}, {at("deep/er"), "loop", kRootIno, "out"}).code(), EIO);
  expect_problem("/deep: it has the wrong parent");
}

TEST_F(Hostile, ACycleOfParentsEndsARename) {
  const Ino deep = at("deep");
  const Ino deeper = at("deep/er");
  edit(deep, [&](Inode& inode) { inode.parent = deeper; });
  EXPECT_EQ(fs().rename({}, {kRootIno, "many", deeper, "in"}).code(), EIO);
  expect_problem("it is its own ancestor");
}

TEST_F(Hostile, ARemovedTreeThatHoldsItselfIsNotFreedForEver) {
  const Ino deep = at("deep");
  const Ino deeper = at("deep/er");
  add_entry(deeper, "loop", deep, FileType::kDirectory);
  edit(deep, [&](Inode& inode) { inode.parent = deeper, inode.attr.links = 0; });
  put(orphan_key(deep), {});
  remount();
  must(fs().reclaim([](uint64_t) { return Status(); }));
  EXPECT_EQ(fs().get_attr(deep).code(), ESTALE);
  EXPECT_EQ(fs().get_attr(deeper).code(), ESTALE);
}

TEST_F(Hostile, AnIndexThatNoPurgeCanShrinkIsNotPurgedForEver) {
  edit(at("many"), [](Inode& inode) { inode.entries = 1; });
  remount();
  at("many/file-9");
  open_.volume->run_background_work();
  EXPECT_LE(open_.stat("dirhash.merges"), 2);
}

}  // namespace
}  // namespace bigdir::test
