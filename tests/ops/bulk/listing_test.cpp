#include "ops/bulk/every_place.h"

namespace bigdir::test {
namespace {

TEST_P(EveryPlace, FindAgreesWithGnuFind) {
  sh(R"sh(mkdir -p t/a/b t/Z; cd t; ln -s a link; mkfifo a/fifo; touch é.txt a/.dot.txt
    for size in 0 1 512 513 1024 1025 1048576 1048577; do truncate -s $size a/b/$size; done
    for minutes in 1 4 5 6 1439 1441 2881 4000; do
      touch -d "@$(($(date +%s) - minutes * 60 + 40))" Z/$minutes.TXT
    done
    cd ..; bigdir import t $P/t)sh");
  for (const std::string expression : {"",
                                       "-name '*.txt'",
                                       "-iname '*.txt'",
                                       "-name '?.txt'",
                                       "-name t",
                                       "! -type f",
                                       "-type l,p",
                                       "-type f -size 1",
                                       "-type f -size -2",
                                       "-type f -size +1k",
                                       "-type f -size -1M",
                                       "-type f -size 1M",
                                       "-size 513c",
                                       "-mtime 0",
                                       "-mtime 1",
                                       "-mtime +1",
                                       "-mtime -1",
                                       "-mmin 5",
                                       "-mmin +5",
                                       "-mmin -5",
                                       "-newer t/Z/5.TXT",
                                       "-maxdepth 0",
                                       "-maxdepth 1",
                                       "-mindepth 2 -maxdepth 2"}) {
    const auto gnu_find = [&] { return sh("LC_ALL=C.UTF-8 find t " + expression + " | sort"); };
    std::string expected;
    std::string found;
    // A file may age past a limit between the two programs.
    do {
      expected = gnu_find();
      found = sh("bigdir find $P/t " + expression + " | sed \"s,^$P/,,\" | sort");
    } while (found != expected && gnu_find() != expected);
    EXPECT_EQ(found, expected) << expression;
  }
  EXPECT_EQ(sh("bigdir find $P/t/Z -type f -newer $P/t/Z/5.TXT | wc -l"), "2\n");
  EXPECT_EQ(sh("bigdir find $P/t/a/b -size 1c -print0 | xargs -0 bigdir cat | wc -c"), "1\n");
}

TEST_P(EveryPlace, FindExpiresACache) {
  sh(R"sh(mkdir -p c/old c/mixed; touch c/mixed/new; touch -d 2020-01-01 c/old/{1..300} c/mixed/old
          bigdir import c $P/c; bigdir find $P/c -type f -mtime +30 -delete)sh");
  EXPECT_EQ(sh("bigdir find $P/c -mindepth 1 | sed \"s,^$P/,,\" | sort"),
            "c/mixed\nc/mixed/new\nc/old\n");
  EXPECT_THAT(refusal("bigdir find $P/c -name mixed -delete"), HasSubstr("not empty"));
  EXPECT_THAT(refusal("bigdir find $P/c -delete -name x"), HasSubstr("must come before"));
  EXPECT_THAT(refusal("bigdir find $P/c -name x -xor -delete"), HasSubstr("'-xor' is not a test"));
  EXPECT_THAT(refusal("bigdir find $P/c -size 1x -delete"), HasSubstr("cannot take '1x'"));
  EXPECT_EQ(sh("bigdir find $P/ -delete; bigdir ls --count $P/"), "0\n");
}

TEST_P(EveryPlace, LsShowsNamesInEveryForm) {
  sh(R"sh(mkdir d; echo 12345 >d/file; chmod 640 d/file; touch -d '2001-02-03 04:05:06.5 UTC' d/file
          touch d/.hidden d/$'odd\n\xff"'; ln -s file d/link; bigdir import d $P/d)sh");
  EXPECT_EQ(sh("bigdir ls $P/d | tr -d '\\377' | sort"), "\"\nfile\nlink\nodd\n");
  EXPECT_EQ(sh("bigdir ls -a $P/d | grep -ac hidden; bigdir ls --count $P/d"), "1\n4\n");
  const std::string lines = sh("TZ=UTC bigdir ls -l $P/d | tr -s ' '");
  EXPECT_THAT(lines, testing::ContainsRegex("-rw-r----- 1 [^ ]+ [^ ]+ 6 2001-02-03 04:05 file\n"));
  EXPECT_THAT(lines, HasSubstr(" link -> file\n"));
  const std::string json = sh("bigdir ls --json $P/d");
  EXPECT_THAT(json, HasSubstr(R"(/d/file","type":"file","size":6,"mode":416,)"));
  EXPECT_THAT(json, HasSubstr(R"("mtime":981173106,"mtime_nsec":500000000})"));
  EXPECT_THAT(json, HasSubstr(R"(/d/odd\n\udcff\"")"));
  EXPECT_THAT(sh("script -qec 'bigdir ls $P/d' /dev/null </dev/null"),
              HasSubstr(R"($'odd\n\377"')"));
}

TEST_P(EveryPlace, CatFollowsLinksAndSpellsOutHoles) {
  make_odd_tree("t");
  sh("bigdir import t $P/; bigdir cat $P/{link,sparse,large-too} | cmp - <(cat "
     "t/{link,sparse,large-too})");
  EXPECT_THAT(refusal("bigdir cat $P/a"), HasSubstr("/a: Is a directory"));
  const Ran ran = Process("bigdir cat $P/missing $P/link").wait();
  EXPECT_EQ(std::pair(ran.code, ran.out), std::pair(1, std::string("small\n")));
}

TEST_P(EveryPlace, AClosedPipeEndsThemQuietly) {
  sh("mkdir d; seq 300000 >d/large; cd d; seq -f %0200g 1500 | xargs touch; cd ..; bigdir import d "
     "$P/");
  for (const std::string verb :
       {"ls $P/", "find $P/", "du -a $P/", "cat $P/large", "export $P/ -"}) {
    const Ran ran = Process("bigdir " + verb + " | head -c 1; exit ${PIPESTATUS[0]}").wait();
    EXPECT_EQ(std::pair(ran.code, ran.err), std::pair(141, std::string())) << verb;
  }
}

TEST_P(EveryPlace, RmTakesOnlyWhatItIsAskedTo) {
  sh("mkdir -p t/d/e; touch t/d/e/f t/file; ln -s d t/link; bigdir import t $P/");
  EXPECT_THAT(refusal("bigdir rm $P/d"), HasSubstr("takes -r"));
  EXPECT_THAT(refusal("bigdir rm -r $P/"), HasSubstr("cannot be removed"));
  EXPECT_THAT(refusal("bigdir rm -r $P/d/e/.."), HasSubstr("cannot be removed"));
  EXPECT_THAT(refusal("bigdir rm -r $P/link/"), HasSubstr("Not a directory"));
  EXPECT_THAT(refusal("bigdir rm $P/missing"), HasSubstr("No such file"));
  EXPECT_EQ(sh("bigdir rm -rf $P/{link,file,missing/x}; bigdir ls $P/d/e"), "f\n");
  EXPECT_EQ(sh("bigdir rm -r $P/d/; bigdir ls $P/"), "");
}

}  // namespace
}  // namespace bigdir::test
