#include <fcntl.h>

#include <csignal>

#include "ops/bulk/every_place.h"

namespace bigdir::test {
namespace {

TEST_P(EveryPlace, ADirectoryComesBackTheSame) {
  make_odd_tree("tree");
  sh("bigdir import tree $P/new/place; bigdir export $P/new/place out");
  EXPECT_EQ(describe_tree("out"), describe_tree("tree"));
  sh("bigdir import tree $P/new/place; bigdir export $P/new/place out");
  EXPECT_EQ(describe_tree("out"), describe_tree("tree"));
}

TEST_P(EveryPlace, GnuTarAgreesInBothDirectionsInAnyLocale) {
  make_odd_tree("tree");
  for (const std::string locale : {"C", "C.UTF-8"}) {
    sh("export LC_ALL=" + locale + R"sh(; mkdir $LC_ALL
      tar -C tree --posix --sparse --acls --xattrs -c . | bigdir import - $P/$LC_ALL
      bigdir export $P/$LC_ALL - | tar -C $LC_ALL --acls --xattrs --numeric-owner -xp)sh");
    EXPECT_EQ(describe_tree(locale), describe_tree("tree"));
  }
}

TEST_P(EveryPlace, ItsOwnArchivesComeBackTheSame) {
  make_odd_tree("tree");
  sh(R"sh(bigdir import tree $P/a; bigdir export $P/a a.tar.zst; mv a.tar.zst nameless
          bigdir import nameless $P/b; bigdir export $P/b out)sh");
  EXPECT_EQ(describe_tree("out"), describe_tree("tree"));
}

TEST_P(EveryPlace, EveryFormatIsKnownByItsContents) {
  sh(R"sh(mkdir -p tree/d; seq 50000 >tree/d/large; echo é >tree/é; ln tree/d/large tree/again
    ln -s é tree/link; export LC_ALL=C.UTF-8
    (cd tree; zip -qry ../1.zip .; find . | cpio --quiet -o -H newc >../2; tar --format=ustar -cz . >../3
     tar --format=gnu -cJ . >../4; tar --format=v7 -c . >../5)
    bigdir import tree $P/own
    for ending in zip cpio tgz tar.bz2 tar.xz; do bigdir export $P/own own.$ending; done
    for archive in 1.zip 2 3 4 5 own.*; do
      LC_ALL=C bigdir import $archive $P/$archive; bigdir export $P/$archive $archive-out
      diff -r --no-dereference tree $archive-out
    done)sh");
  EXPECT_EQ(sh("stat -c %h 2-out/again 3-out/again"), "2\n2\n");
}

TEST_P(EveryPlace, MembersMayComeInAnyOrder) {
  sh(R"sh(mkdir -p tree/a/b; echo x >tree/a/b/file; ln tree/a/b/file tree/link; chmod 700 tree/a
    touch -d 2001-01-01 tree/a/b tree/a
    tar -C tree --posix --no-recursion -cf all.tar a/b/file link a/b a
    tar --delete -f all.tar a/b/file; tar -C tree --posix -rf all.tar a/b/file
    for again in 1 2; do bigdir import all.tar $P/; done; bigdir export $P/ out)sh");
  EXPECT_EQ(describe_tree("out"), describe_tree("tree"));
}

TEST_P(EveryPlace, NoMemberLandsOutsideThePlace) {
  sh(R"sh(echo x >file; ln -s .. up; ln -s / root; ln file hard
    add() { tar -P -rf evil.tar --transform "$1" "${@:2}"; }
    add s,^,, up root; add s,file,../escaped, file; add s,file,up/escaped, file
    add s,file,root/escaped, file; add 's,^file$,../secret,RSh' file hard; add s,file,/absolute, file
    mkdir keep; echo secret >keep/secret; bigdir import keep $P/)sh");
  const Ran ran = Process("bigdir import evil.tar $P/place").wait();
  EXPECT_EQ(ran.code, 1);
  EXPECT_EQ(std::ranges::count(ran.err, '\n'), 4) << ran.err;
  EXPECT_EQ(sh("bigdir ls $P/ | sort"), "place\nsecret\n");
  EXPECT_EQ(sh("bigdir ls $P/place | sort"), "absolute\nfile\nroot\nup\n");
}

TEST_P(EveryPlace, ATruncatedArchiveSaysHowMuchCameInAndCanBeCompleted) {
  sh(R"sh(mkdir tree old; echo one >tree/1; seq 100000 >tree/2; echo old >old/2
          tar -C tree -cf all.tar 1 2; bigdir import old $P/)sh");
  for (const std::string size : {"1024", "1100", "300000"}) {
    const std::string message = refusal("head -c " + size + " all.tar | bigdir import - $P/");
    EXPECT_THAT(message, HasSubstr("truncated"));
    EXPECT_THAT(message, HasSubstr("imported so far: 1 file, 4 B"));
    EXPECT_EQ(sh("bigdir cat $P/1 $P/2"), "one\nold\n");
  }
  sh("bigdir import all.tar $P/; bigdir export $P/ out; diff -r tree out");
}

TEST_P(EveryPlace, LinkedFilesOfACpioAppearOnlyOnceWhole) {
  sh(R"sh(mkdir tree old; seq 100000 >tree/a; ln tree/a tree/b; touch tree/c; ln tree/c tree/d
          echo old | tee old/a >old/b; bigdir import old $P/
          for format in newc odc; do (cd tree; ls | cpio --quiet -o -H $format) >$format; done)sh");
  EXPECT_THAT(refusal("head -c 300000 newc | bigdir import - $P/"), HasSubstr("truncated"));
  EXPECT_EQ(sh("bigdir cat $P/a $P/b"), "old\nold\n");
  EXPECT_EQ(sh(R"sh(for f in newc odc; do
      bigdir import $f $P/$f; bigdir export $P/$f $f-out; diff -r tree $f-out; stat -c %h $f-out/*
    done | uniq)sh"),
            "2\n");
}

TEST_P(EveryPlace, CtrlCKeepsWhatCameIn) {
  sh("echo one >1; tar -cf all.tar 1; mkfifo pipe");
  const UniqueFd pipe = open_file("pipe", O_RDWR);
  Process import("exec env --default-signal=INT bigdir import pipe $P/");
  sh("head -c 1024 all.tar >pipe");
  ASSERT_TRUE(eventually([] { return Process("read -t 0 <pipe").wait().code != 0; }));
  import.signal(SIGINT);
  const Ran ran = import.wait();
  EXPECT_EQ(ran.code, 130);
  EXPECT_THAT(ran.err, HasSubstr("interrupted; imported so far: 1 file"));
  EXPECT_EQ(sh("bigdir cat $P/1"), "one\n");
}

TEST_P(EveryPlace, BadInputIsNamed) {
  sh("seq 1000 >text.tar; mkdir d; touch d/file; bigdir import d $P/");
  EXPECT_THAT(refusal("bigdir import text.tar $P/"),
              HasSubstr("text.tar: not a whole tar, zip or cpio"));
  EXPECT_THAT(refusal("bigdir import - $P/ <d/file"), HasSubstr("input: it is empty"));
  EXPECT_THAT(refusal("bigdir import missing $P/"), HasSubstr("missing: No such file"));
  EXPECT_THAT(refusal("bigdir import d $P/file/x"), HasSubstr("Not a directory"));
  EXPECT_THAT(refusal("bigdir import d other.bigdir:/"), HasSubstr("no such volume"));
  EXPECT_THAT(refusal("bigdir import d d/x"), HasSubstr("neither VOLUME:/path nor"));
  EXPECT_THAT(refusal("bigdir export $P/missing out"), HasSubstr("missing: No such file"));
  EXPECT_THAT(refusal("bigdir export $P/ - >/dev/full"), HasSubstr("No space left"));
  EXPECT_FALSE(std::filesystem::exists("out"));
  EXPECT_EQ(sh("! bigdir import text $P/text; bigdir ls $P/"), "file\n");
}

TEST_P(EveryPlace, ExportFollowsNoLinkInItsDestination) {
  sh(R"sh(mkdir -p tree/d out elsewhere; echo new | tee tree/d/file >tree/f; echo old >elsewhere/f
          ln -s ../elsewhere out/d; ln -s ../elsewhere/f out/f
          bigdir import tree $P/; bigdir export $P/ out; diff -r --no-dereference tree out)sh");
  EXPECT_EQ(sh("ls elsewhere; cat elsewhere/f"), "f\nold\n");
}

TEST_P(EveryPlace, ATreeMayBeDeeperThanTheLimitOnDescriptors) {
  EXPECT_EQ(sh(R"sh(deep=$(printf 'd/%.0s' {1..300}); mkdir -p tree/$deep; echo x >tree/${deep}f
          ulimit -n 200; bigdir import tree $P/; bigdir export $P/ out; cat out/${deep}f)sh"),
            "x\n");
}

using Volumes = MountTest;

TEST_F(Volumes, AreNeitherImportedIntoNorReplacedByThemselves) {
  sh("bigdir create v.bigdir; mkdir d; touch d/v.bigdir; bigdir import . v.bigdir:/");
  EXPECT_EQ(sh("bigdir ls v.bigdir:/ | sort"), "d\nmnt\n");
  EXPECT_THAT(refusal("bigdir export v.bigdir:/d ."), HasSubstr("replace the volume itself"));
  EXPECT_EQ(sh("bigdir ls v.bigdir:/d"), "v.bigdir\n");
}

TEST_F(Volumes, ThatAreDamagedReplaceNoGoodCopy) {
  sh(R"sh(mkdir d; { seq 100000; echo NEEDLE; } >d/large; bigdir create v.bigdir
    bigdir import d v.bigdir:/; bigdir export v.bigdir:/ out; bigdir export v.bigdir:/ out.tar
    at=$(grep -abo NEEDLE v.bigdir | cut -d: -f1)
    printf X | dd of=v.bigdir bs=1 seek=$at conv=notrunc status=none)sh");
  EXPECT_EQ(Process("bigdir export v.bigdir:/ out").wait().code, 1);
  EXPECT_THAT(Process("bigdir export v.bigdir:/ out.tar").wait().err,
              HasSubstr("out.tar is not replaced"));
  EXPECT_THAT(Process("bigdir export v.bigdir:/ new.tar").wait().err,
              HasSubstr("new.tar is not made"));
  sh("diff -r d out; tar -xOf out.tar large | cmp - d/large; tar -tf out.tar.*.part");
}

TEST_F(Volumes, StopAnImportWhenFull) {
  sh("bigdir create --size 8M v.bigdir; mkdir d; head -c 20M /dev/urandom >d/large");
  EXPECT_THAT(refusal("bigdir import d v.bigdir:/"), HasSubstr("large: No space left"));
  EXPECT_EQ(sh("bigdir ls --count v.bigdir:/"), "0\n");
}

TEST_F(Volumes, CompressWhenAsked) {
  sh(R"sh(mkdir d; seq -f %0100g 50000 >d/text
    bigdir create plain.bigdir; bigdir create --compress small.bigdir
    for v in plain small; do bigdir import d $v.bigdir:/; bigdir cat $v.bigdir:/text | cmp - d/text; done
    (($(stat -c %b small.bigdir) * 3 < $(stat -c %b plain.bigdir))))sh");
  EXPECT_THAT(sh("bigdir info --json small.bigdir"), HasSubstr(R"("compressed":true)"));
}

TEST_F(Volumes, GiveBackARemovedTreeWhenCompacted) {
  sh(R"sh(mkdir -p d/e; head -c 20M /dev/urandom | split -b 40K - d/e/; bigdir create v.bigdir
          bigdir import d v.bigdir:/d)sh");
  EXPECT_THAT(sh("bigdir rm -r v.bigdir:/d 2>&1"), HasSubstr("'bigdir compact' frees the space"));
  EXPECT_THAT(sh("bigdir info --json v.bigdir"), HasSubstr(R"("space_to_free":true)"));
  sh("bigdir check v.bigdir; bigdir compact v.bigdir; bigdir check v.bigdir; (($(stat -c %b "
     "v.bigdir) < 4096))");
  EXPECT_THAT(sh("bigdir info --json v.bigdir"), HasSubstr(R"({"inodes":1,)"));
}

}  // namespace
}  // namespace bigdir::test
