#include "ops/bulk/every_place.h"

namespace bigdir::test {
namespace {

TEST_P(EveryPlace, IsCopiedToAndFromAVolume) {
  make_odd_tree("tree");
  sh(R"sh(bigdir create other; bigdir import tree $P/a; bigdir export $P/a other:/b
    bigdir import other:/b $P/c; bigdir export $P/c out; ! test -e other:)sh");
  EXPECT_EQ(describe_tree("out"), describe_tree("tree"));
  EXPECT_EQ(sh("bigdir export $P/a/a/small other:/one; bigdir cat other:/one/small"), "small\n");
  EXPECT_THAT(refusal("bigdir import other:/missing $P/x"), HasSubstr("missing: No such file"));
  EXPECT_THAT(refusal("bigdir export $P/a none:/b"), HasSubstr("no such volume"));
  EXPECT_THAT(refusal("bigdir export $P/a other:/b.tar"), HasSubstr("an archive cannot"));
  EXPECT_EQ(sh("bigdir ls $P/ | sort"), "a\nc\n");
}

using BetweenPlaces = MountTest;

TEST_F(BetweenPlaces, OfOneVolumeNothingIsCopiedIntoItself) {
  sh(R"sh(mkdir -p d/e; echo x >d/e/f; ln -s a/e link; bigdir create v; ln -s v alias
    bigdir import d v:/a; tar -c link | bigdir import - v:/)sh");
  EXPECT_EQ(sh("bigdir import v:/a alias:/b; bigdir cat v:/b/e/f"), "x\n");
  for (const std::string inner : {"a", "a/new/er/", "link/new"}) {
    EXPECT_THAT(refusal("bigdir export v:/a v:/" + inner), HasSubstr("lies within"));
  }
}

TEST_F(BetweenPlaces, ASnapshotIsThatOfTheSource) {
  EXPECT_EQ(sh(R"sh(mkdir d; echo old >d/f; bigdir create v; bigdir create w; bigdir import d v:/
    bigdir snapshot create v then; echo new >d/f; bigdir import d v:/
    bigdir export -o memory=64M,snapshot=then v:/ w:/; bigdir cat w:/f)sh"),
            "old\n");
}

TEST_F(BetweenPlaces, TheFileOfAMountedVolumeIsLeftAlone) {
  sh("mkdir d; touch d/file; bigdir create d/v.tar");
  mount("d/v.tar");
  EXPECT_EQ(sh("bigdir import d mnt/in; ls mnt/in; touch mnt/in/v.tar"), "file\n");
  EXPECT_THAT(refusal("bigdir export mnt/in d"), HasSubstr("replace the volume itself"));
  EXPECT_THAT(refusal("bigdir export mnt/in d/v.tar"), HasSubstr("replace the volume itself"));
}

}  // namespace
}  // namespace bigdir::test
