#include "fs/proxy/name_folding.h"

#include "fs/proxy/slow_source.h"

namespace bigdir::test {
namespace {

using proxy::folded;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

TEST(Folding, JoinsWhatSomeSourceJoinsAndLittleElse) {
  EXPECT_EQ(folded("README.Txt"), folded("readme.txt. "));
  EXPECT_EQ(folded("CAF\u00c9"), folded("cafe\u0301"));
  EXPECT_EQ(folded("Stra\u00dfe"), folded("STRASSE"));
  EXPECT_EQ(folded("\u212a\u200d"), folded("k"));
  EXPECT_EQ(folded("\u0416\u0443\u043a"), folded("\u0436\u0423\u041a"));
  EXPECT_EQ(folded("CAF\xc9"), folded("caf\xe9"));
  EXPECT_NE(folded("\u732b"), folded("\u72ac"));
  EXPECT_NE(folded("a.b"), folded("ab"));
  EXPECT_EQ(proxy::folded_path("A./B"), "a/b");
}

TEST(Folding, ShortNamesAreToldFromBackups) {
  for (const char* name : {"LONGFI~1.TXT", "progra~2", "L5X2K~AB.C"}) {
    EXPECT_TRUE(proxy::may_be_short_name(name)) << name;
  }
  for (const char* name : {"file~", "file.c~", "file.~1~", "a-long-name~1", "x~1.html"}) {
    EXPECT_FALSE(proxy::may_be_short_name(name)) << name;
  }
}

class CaseInsensitive : public SlowSource {
 protected:
  void SetUp() override {
    put_file("Dir/Name", "old");
    options_.read_ahead = false;
    mount();
    faults_.ignore_case();
    list("");
    list("Dir");
    directory_ = ino("Dir");
  }

  Ino directory_ = kNoIno;
};

TEST_F(CaseInsensitive, EverySpellingFindsTheOneFileAndTheListingKeepsItsOwn) {
  const Ino file = ino("Dir/Name");
  for (const char* path : {"dir/name", "DIR/NAME", "Dir/Name"}) EXPECT_EQ(ino(path), file);
  EXPECT_THAT(list(""), ElementsAre("Dir"));
  EXPECT_THAT(list("dir"), ElementsAre("Name"));
  must(open("dir/NAME", O_WRONLY)->append("er"));
  EXPECT_EQ(must(stat("Dir/Name")).size, 5);
  EXPECT_EQ(read("Dir/name"), "older");
}

TEST_F(CaseInsensitive, ACreateEndsTheAbsenceOfEverySpelling) {
  expire();
  ASSERT_EQ(stat("Dir/NEW").code(), ENOENT);
  must(fs().make({}, {directory_, "new"}, {S_IFREG | 0644}));
  EXPECT_EQ(stat("Dir/NEW").code(), 0);
  EXPECT_THAT(list("Dir"), UnorderedElementsAre("Name", "new"));
  EXPECT_EQ(stat("Dir/nEw").code(), 0);
}

TEST_F(CaseInsensitive, AnUnlinkRemovesEverySpelling) {
  fs().subscribe(&changes_);
  must(stat("Dir/Name"));
  must(stat("Dir/name"));
  must(fs().unlink({}, directory_, "NAME"));
  EXPECT_THAT(changes_.expired, testing::IsSupersetOf({"Name", "name"}));
  EXPECT_EQ(stat("Dir/Name").code(), ENOENT);
  EXPECT_THAT(list("Dir"), IsEmpty());
}

TEST_F(CaseInsensitive, ARenameMovesEverySpelling) {
  const Ino file = ino("Dir/Name");
  must(fs().rename({}, {directory_, "name", kRootIno, "Moved"}));
  EXPECT_EQ(read("MOVED"), "old");
  // The kernel may still have it under an old spelling.
  EXPECT_EQ(fs().get_attr(file).code(), ESTALE);
  EXPECT_EQ(stat("Dir/Name").code(), ENOENT);
  EXPECT_THAT(list("Dir"), IsEmpty());
  EXPECT_THAT(list(""), UnorderedElementsAre("Dir", "Moved"));
}

using CaseSensitive = SlowSource;

TEST_F(CaseSensitive, OnlyANameThatResemblesAListedOneIsAskedFor) {
  for (const char* name : {"Makefile", "makefile", "\u732b"}) put_file(name, name);
  mount();
  list("");
  wait_until_idle();
  faults_.reset_counts();
  for (const char* name : {"Absent", "absent", "\u72ac"}) EXPECT_EQ(stat(name).code(), ENOENT);
  EXPECT_EQ(faults_.count(), 0);
  for (int pass = 0; pass < 2; ++pass) EXPECT_EQ(stat("MAKEFILE").code(), ENOENT);
  EXPECT_EQ(faults_.count(), 1);

  must(fs().unlink({}, kRootIno, "Makefile"));
  EXPECT_EQ(read("makefile"), "makefile");
  EXPECT_THAT(list(""), UnorderedElementsAre("makefile", "\u732b"));
}

}  // namespace
}  // namespace bigdir::test
