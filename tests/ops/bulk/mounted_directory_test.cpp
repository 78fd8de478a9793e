#include "ops/bulk/every_place.h"

namespace bigdir::test {
namespace {

class InAMountedDirectory : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (!IsSkipped() && !HasFailure()) sh("mkdir source");
  }

  // Several listings of one directory, and more tasks than are ever ahead of the sink.
  static void make_wide_tree() {
    sh("cd source; mkdir -p w/{1..20}/{a,b}; touch w/{1..20}/{x,a/y} w/f{1..600}");
  }
};

TEST_F(InAMountedDirectory, WalksKeepTheOrderOfOneThread) {
  make_wide_tree();
  mount("source");
  EXPECT_EQ(sh("bigdir find mnt -size -1"), sh("find mnt -size -1"));
  EXPECT_EQ(sh("bigdir find mnt/w/"), sh("find mnt/w/"));
  EXPECT_EQ(sh("bigdir du -a mnt"), sh("du -a mnt"));
  EXPECT_EQ(sh("bigdir ls mnt/w"), sh("ls -U mnt/w"));
  EXPECT_EQ(sh("bigdir ls --count mnt/w"), "620\n");
  EXPECT_EQ(Process("bigdir export mnt - | head -c 1; exit ${PIPESTATUS[0]}").wait().code, 141);
}

TEST_F(InAMountedDirectory, ExportKeepsEverything) {
  make_odd_tree("source/t");
  mount("source");
  sh("bigdir export mnt/t out; bigdir export mnt/t t.tar; bigdir create v.bigdir;"
     "bigdir import t.tar v.bigdir:/; bigdir export v.bigdir:/ back");
  EXPECT_EQ(describe_tree("out"), describe_tree("source/t"));
  EXPECT_EQ(describe_tree("back"), describe_tree("source/t"));
  EXPECT_EQ(sh("bigdir cat mnt/t/link"), "small\n");
  EXPECT_THAT(refusal("bigdir import out mnt/new"), HasSubstr("mounted directory"));
}

TEST_F(InAMountedDirectory, RmTakesOnlyWhatItIsAskedTo) {
  make_wide_tree();
  sh("cd source; mkdir kept; touch kept/file; ln -s ../kept w/link; ln -s kept link");
  mount("source");
  EXPECT_THAT(refusal("bigdir rm mnt/w"), HasSubstr("takes -r"));
  EXPECT_THAT(refusal("bigdir rm -r mnt"), HasSubstr("cannot be removed"));
  EXPECT_THAT(refusal("bigdir rm -r mnt/w/1/.."), HasSubstr("cannot be removed"));
  EXPECT_THAT(refusal("bigdir rm -r mnt/link/"), HasSubstr("Not a directory"));
  EXPECT_THAT(refusal("bigdir rm mnt/missing"), HasSubstr("No such file"));
  sh("bigdir rm -rf mnt/{w,link,missing/x}");
  EXPECT_EQ(sh("find source mnt -mindepth 1 | xargs"),
            "source/kept source/kept/file mnt/kept mnt/kept/file\n");
  unmount();
  mount("-o ro source");
  EXPECT_THAT(refusal("bigdir rm -r mnt/kept"), HasSubstr("Read-only"));
}

TEST_F(InAMountedDirectory, NobodyGainsAccess) {
  REQUIRE_ROOT();
  const std::string nobody = as_nobody();
  sh("cd source; mkdir -p mine/{a,roots} private; echo secret | tee private/file "
     "mine/{a,roots}/file"
     "; chmod 700 private; chown nobody . mine mine/a ../mnt");
  mount("source");
  for (const char* verb : {"ls mnt", "cat mnt/private/file", "rm -r mnt/mine", "warm mnt"}) {
    EXPECT_THAT(refusal(nobody + "bigdir " + verb), HasSubstr("Permission denied")) << verb;
  }
  unmount();

  Mounted theirs(std::make_unique<Process>("exec " + nobody + "bigdir mount -f source mnt"), "mnt");
  EXPECT_THAT(refusal(nobody + "bigdir find mnt >found"),
              HasSubstr("mnt/private: Permission denied"));
  EXPECT_THAT(refusal(nobody + "bigdir rm -r mnt/mine"),
              HasSubstr("mine/roots/file: Permission denied"));
  EXPECT_EQ(sh("find source/mine | xargs"),
            "source/mine source/mine/roots source/mine/roots/file\n");
  theirs.unmount();
}

TEST_F(InAMountedDirectory, WhatIsWarmedNeedsNoSource) {
  sh("cd source; mkdir -p d/e; echo small >d/e/small; seq 100000 >d/large; ln -s e d/link");
  mount("-o noahead,stale=600 source");
  const std::string listing = "find mnt/d -printf '%p %s %l\\n'";
  sh("bigdir warm mnt/d");
  const Stats warmed = mounted().stats();
  sh(listing);
  for (const char* name : {"attributes.misses", "listings.misses"}) {
    EXPECT_EQ(mounted().stats().at(name), warmed.at(name)) << name;
  }
  EXPECT_FALSE(warmed.contains("op.read.count"));

  sh("bigdir warm --contents mnt/d");
  EXPECT_GE(mounted().stats()["op.read.count"], 2);
}

TEST_P(EveryPlace, WarmReadsItAndSaysNothing) {
  make_odd_tree("t");
  EXPECT_EQ(sh("bigdir import t $P/t; bigdir warm $P/t $P/t/sparse --contents"), "");
  EXPECT_THAT(refusal("bigdir warm $P/missing"), HasSubstr("No such file"));
  EXPECT_THAT(refusal("bigdir warm t"), HasSubstr("nor a path in a bigdir mount"));
}

}  // namespace
}  // namespace bigdir::test
