#include <gmock/gmock.h>

#include <fstream>

#include "engine/backend/file/file_backend.h"
#include "engine/btree/tree.h"
#include "engine/superblock.h"
#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;

// The nanoseconds in the inode of dir/500.
constexpr std::string_view kMarkedInode = "\x15\xcd\x5b\x07";

// Where the two copies end of the one leaf that has `bytes` in a record. A search of the file
// would not do: what compression leaves of them depends on the times in the records around.
std::vector<uint64_t> ends_of_leaf_with(std::string_view bytes) {
  const auto backend = must(open_file_backend("data.bigdir", OpenMode::kRead));
  const Pointer root = must(decode_superblock(must(backend->read_superblock()))).checkpoint.tree;
  const auto read = [&](const Pointer& node) {
    return read_node(*backend, node, BlockKind::kNode);
  };
  std::vector<uint64_t> ends;
  must(for_each_node(root, read, [&](const Subtree& tree) -> Result<bool> {
    for (size_t i = 0; tree.node->level() == 0 && i < tree.node->size(); ++i) {
      if (tree.node->value(i).find(bytes) == std::string_view::npos) continue;
      for (const Pointer& copy : Copies(tree.pointer)) {
        ends.push_back((copy.segment.slot + 1) * backend->segment_bytes() + copy.end());
      }
    }
    return true;
  }));
  CHECK(ends.size() == 2);
  return ends;
}

void flip_byte_at(uint64_t offset) {
  std::fstream file("data.bigdir");
  const int byte = file.seekg(static_cast<std::streamoff>(offset)).get();
  CHECK(file.seekp(static_cast<std::streamoff>(offset)).put(static_cast<char>(~byte)).flush());
}

void damage_record(std::string_view bytes) {
  for (const uint64_t end : ends_of_leaf_with(bytes)) flip_byte_at(end - 1);
}

void damage_contents(std::string_view bytes) {
  const std::string volume = must(read_text_file("data.bigdir"));
  size_t offset = volume.find(bytes);
  ASSERT_NE(offset, std::string::npos);
  for (; offset != std::string::npos; offset = volume.find(bytes, offset + 1)) flip_byte_at(offset);
}

class DamagedVolume : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (IsSkipped()) return;
    mount("--create data.bigdir");
    sh(R"(mkdir mnt/dir; echo sound > mnt/good; echo marked bytes > mnt/dir/$'bad\n\xff"'
          cd mnt/dir; touch $(seq 1000)
          touch -d @0.123456789 500; touch $(seq 1001 2000))");
    unmount();
  }

  static Ran ran(const std::string& script) { return Process(script).wait(); }
};

TEST_F(DamagedVolume, CheckExitsAsFsckDoes) {
  EXPECT_THAT(sh("bigdir check data.bigdir"), HasSubstr("no problems; 2002 files, 2 directories"));
  EXPECT_EQ(ran("bigdir check").code, 16);
  EXPECT_EQ(ran("bigdir check missing").code, 8);
  EXPECT_EQ(ran("echo text > text; bigdir check text").code, 8);
  for (const char* size : {"5000", "3M"}) {
    const Ran truncated =
        ran(std::string("head -c ") + size + " data.bigdir > part; bigdir check part");
    EXPECT_EQ(truncated.code, 4);
    EXPECT_THAT(truncated.out, HasSubstr("truncated"));
  }
}

TEST_F(DamagedVolume, OneBadCopyIsReportedAndMendedWhetherItIsMountedOrNot) {
  for (const std::string place : {"data.bigdir", "mnt"}) {
    sh("bigdir compact data.bigdir");
    flip_byte_at(ends_of_leaf_with(kMarkedInode)[place == "mnt" ? 1 : 0] - 1);
    if (place == "mnt") mount("data.bigdir");
    const Ran found = ran("bigdir check " + place);
    EXPECT_EQ(found.code, 4);
    EXPECT_THAT(found.out, HasSubstr("nothing is lost"));
    EXPECT_THAT(sh("bigdir check --repair " + place), HasSubstr("second good copy: 1"));
    EXPECT_THAT(sh("bigdir check " + place), HasSubstr("no problems; 2002 files"));
  }
}

TEST_F(DamagedVolume, CheckNamesThePathInTextAndInJson) {
  damage_contents("marked bytes");
  const Ran text = ran("bigdir check data.bigdir");
  EXPECT_EQ(text.code, 4);
  EXPECT_THAT(text.out, HasSubstr("/dir/bad\\012\\377\": bytes 0 to 12 are lost"));
  const Ran json = ran("bigdir check data.bigdir --json");
  EXPECT_EQ(json.code, 4);
  EXPECT_THAT(json.out, HasSubstr("\"inode\": 4,\n      "
                                  R"("path": "/dir/bad\n\udcff\"")"));
}

TEST_F(DamagedVolume, SalvageMakesASoundCopyAndOverwritesNothing) {
  damage_contents("marked bytes");
  sh("cp data.bigdir before");
  const Ran salvaged = ran("bigdir salvage data.bigdir new.bigdir");
  EXPECT_EQ(salvaged.code, 4);
  EXPECT_THAT(salvaged.out, HasSubstr("new.bigdir: 1 problem; 2002 files"));
  EXPECT_EQ(ran("bigdir salvage new.bigdir data.bigdir").code, 8);
  sh("cmp data.bigdir before; bigdir check new.bigdir");
  mount("new.bigdir");
  EXPECT_EQ(sh("cat mnt/good"), "sound\n");
}

TEST_F(DamagedVolume, AMountGivesEioForWhatIsDamagedAndLetsItBeRemoved) {
  damage_contents("marked bytes");
  damage_record(kMarkedInode);
  Process server("exec bigdir mount -f data.bigdir mnt");
  ASSERT_TRUE(eventually([] { return is_mounted("mnt"); }));
  for (const char* use :
       {"cat mnt/dir/bad*", "stat mnt/dir/500", "cat mnt/dir/500", ": > mnt/dir/500"}) {
    EXPECT_THAT(ran(use).err, HasSubstr("Input/output error")) << use;
  }
  EXPECT_EQ(sh("cat mnt/good; rm -f mnt/dir/bad* mnt/dir/500; ls mnt/dir | wc -l"),
            "sound\n1999\n");
  sh("bigdir umount mnt");
  EXPECT_THAT(server.wait().err, HasSubstr("wrong checksum"));
}

TEST_F(DamagedVolume, TheVerbsRemoveWhatIsDamagedAndCopyRefusesIt) {
  damage_record(kMarkedInode);
  EXPECT_THAT(refusal("bigdir copy data.bigdir backup"), HasSubstr("no copy was made"));
  sh("test ! -e backup; bigdir rm data.bigdir:/dir/500");
  sh("bigdir mount data.bigdir mnt; bigdir rm mnt/dir/499; bigdir rm -r mnt/dir; bigdir umount "
     "mnt");
  sh("bigdir compact data.bigdir; bigdir check data.bigdir");
  EXPECT_EQ(sh("bigdir ls data.bigdir:/"), "good\n");
}

TEST_F(DamagedVolume, ADirectoryThatHasLostNamesSaysSoAndCanBeRemoved) {
  sh("mkdir -p tree/{a,b,c}; for d in tree/*; do (cd $d; touch $(seq -f name-${d#*/}%g 2000)); "
     "done");
  // Which names share the damaged node depends on their order, and a host lists in any.
  sh("cd tree; find * | sort -V | tar -cf ../tree.tar --no-recursion -T -");
  sh("bigdir import tree.tar data.bigdir:/");
  damage_record("name-b1000");
  mount("data.bigdir");
  const Ran listed = ran("ls -f mnt/b");
  EXPECT_THAT(listed.err, HasSubstr("Input/output error"));
  EXPECT_THAT(listed.out, HasSubstr("name-b2000"));
  EXPECT_EQ(ran("rm -r mnt/b").code, 1);
  sh("bigdir rm -r mnt/b; mkdir mnt/b; echo new >mnt/b/name-b1000; sync mnt");
  sh("bigdir umount mnt");
  EXPECT_THAT(mounted().server().wait().err, testing::Not(HasSubstr("read-only")));
  forget_mount();
}

}  // namespace
}  // namespace bigdir::test
