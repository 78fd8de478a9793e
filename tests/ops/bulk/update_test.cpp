#include "ops/bulk/every_place.h"

namespace bigdir::test {
namespace {

// Inode numbers are never reused, so a file that keeps its number was not copied again.
std::string numbered_files() { return sh("bigdir find $P/t -type f -printf '%P %i\\n' | sort"); }

TEST_P(EveryPlace, UpdateCopiesNothingThatAgrees) {
  make_odd_tree("t");
  sh("bigdir import t $P/t; bigdir export $P/t t.tar; bigdir import --create t other:/");
  const std::string before = numbered_files();
  for (const std::string source : {"t", "t.tar", "other:/"}) {
    sh("bigdir import --update --delete " + source + " $P/t");
    EXPECT_EQ(numbered_files(), before) << source;
  }
}

TEST_P(EveryPlace, UpdateWithDeleteMirrorsEveryKindOfChange) {
  make_odd_tree("t");
  sh(R"sh(cd t; mkdir -p gone/deep was-dir/deep twin; touch gone/deep/f was-dir/deep/f was-file
    echo same >twin/f; ln -s twin was-link; echo 1 | tee grown retimed >chmodded; cd ..
    for copy in from-dir from-tar; do bigdir import t $P/$copy; done
    cd t; chmod u+w locked; rm -r gone was-* large-too locked/file; chmod u-w locked
    touch was-dir; mkdir was-file; cp -a twin was-link; ln a/small third; chmod 600 chmodded
    touch -r grown stamp; echo 2 >>grown; touch -r stamp grown; echo 2 >retimed; touch -d 2001-01-01 retimed
    cd ..; tar -C t --xattrs --acls -SH pax -cf t.tar .)sh");
  sh(R"sh(bigdir import --update --delete t $P/from-dir; bigdir export $P/from-dir a
          bigdir import --update --delete t.tar $P/from-tar; bigdir export $P/from-tar b)sh");
  EXPECT_EQ(describe_tree("a"), describe_tree("t"));
  EXPECT_EQ(describe_tree("b"), describe_tree("t"));
}

TEST_P(EveryPlace, DeleteTakesNothingAfterAFailure) {
  sh(R"sh(mkdir d; touch d/old; bigdir import d $P/t; mv d/old d/new; seq 9999 >d/large
          tar -C d -cf whole.tar .; head -c 9K whole.tar >cut.tar; tar -P -cf bad.tar d/../d/new)sh");
  EXPECT_THAT(refusal("bigdir import --delete cut.tar $P/t"), HasSubstr("truncated"));
  EXPECT_THAT(Process("bigdir import --delete bad.tar $P/t").wait().err,
              HasSubstr("--delete is skipped"));
  EXPECT_THAT(refusal("bigdir import --delete d/new $P/t"), HasSubstr("not one file"));
  EXPECT_THAT(refusal("bigdir import --delete $P/t $P/"), HasSubstr("would remove it"));
  sh("bigdir cat $P/t/old");
}

TEST_P(EveryPlace, ExcludeAgreesWithRsyncAndProtectsFromDelete) {
  sh(R"sh(mkdir -p t/{a/b,b,c/a/b,cache}; touch t/{x.o,a/x.o,a/b/y,b/y,c/a/b/y,c/cache,cache/z}
    seq 99999 >t/a/large.o; tar -C t -cf t.tar .; bigdir import t $P/all; set -f
    for pattern in '*.o' /b a/b cache/ 'c/*/y' 'c/**/y'; do
      rm -rf r; rsync -a --exclude $pattern t/ r; find r -printf '%P\n' | sort >expected
      for source in t t.tar; do
        bigdir import --exclude $pattern $source $P/new
        bigdir find $P/new -printf '%P\n' | sort | diff expected - >&2; bigdir rm -r $P/new
      done
      bigdir export --exclude $pattern $P/all - | tar t | sed 's,^\./,,;s,/$,,' | sort | diff expected - >&2
    done)sh");
  EXPECT_EQ(sh("mkdir none; bigdir import --delete --exclude z --exclude /b none $P/all;"
               "bigdir find $P/all -printf '%P\\n' | sort | xargs"),
            "b b/y cache cache/z\n");
}

TEST_P(EveryPlace, OneFileIsCopiedAsByCp) {
  sh(R"sh(seq 99999 >text; gzip -k text; truncate -s 1M image; : >empty; ln -s text link
    tar -cf packed text; cp packed packed.tar
    bigdir import text $P/d/; bigdir import text $P/d/renamed; bigdir import packed $P/unpacked
    for file in text.gz image empty link; do bigdir import $file $P/d; done
    bigdir import --no-unpack packed.tar $P/d
    bigdir import --create text other:/copy; bigdir import other:/copy $P/d/back
    bigdir export $P/d out; cmp text out/renamed; cmp text out/back; bigdir cat $P/unpacked/text
    for file in text text.gz image empty link packed.tar; do cmp $file out/$file; done)sh");
  const std::string number = "bigdir find $P/d/text -printf %i";
  const std::string before = sh(number);
  EXPECT_EQ(sh("bigdir import --update text $P/d;" + number), before);
  EXPECT_THAT(refusal("bigdir import --create missing new:/"), HasSubstr("No such file"));
  sh("test ! -e new");
}

}  // namespace
}  // namespace bigdir::test
