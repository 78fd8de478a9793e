#include "ops/bulk/every_place.h"

namespace bigdir::test {
namespace {

// GNU find is the reference, through the same mount: so even inode numbers and order must agree.
class FindInAMount : public MountTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    sh("mkdir source");
    mount(GetParam());
    make_odd_tree("mnt/t");
  }
};

INSTANTIATE_TEST_SUITE_P(, FindInAMount, testing::Values("mem:", "source"), [](const auto& test) {
  return test.param == "mem:" ? "Memory" : "Directory";
});

TEST_P(FindInAMount, AgreesWithGnuFindOnOperatorsAndFormats) {
  sh(R"sh(export LC_ALL=C.UTF-8 TZ=EST5; set -f
    while read -r expression; do
      find mnt/t $expression >expected; bigdir find mnt/t $expression >found
      cmp expected found || { echo "$expression"; diff -a expected found; exit 1; } >&2
    done <<END
      -name small -o -type d -name ?
      ( -name small -o -type d ) -name ?
      ! ( -type f -o -type l ) -a ! ! -name *o*
      -type f -print -o -type l -print0 -o -false
      -print -name a -print
      -path mnt/t/a/* -o -ipath */LOCKED*
      -name b -prune -o -print
      -name a -prune
      -mindepth 2 -prune
      -empty
      -user $EUID -o -group 456
      ! -user $(id -un)
      -ctime 0 -cmin -5 -mtime +1
      -ctime +0 -o -true -maxdepth 1
      -printf %p|%P|%f|%h|%H|%d|%y|%l\n
      -printf %s|%k|%b|%m|%M|%u|%g|%U|%G|%i|%n\t%%\\\\\101\0
      -printf %t|%c|%T@|%C+|%TY-%Tm-%Td|%TT|%TS|%Ts|%Tb\n
      -printf %-12f|%12.3p|%#m|%05m|%.3d|%08s\n
END)sh");
}

TEST_P(FindInAMount, DeletesEmptyDirectoriesFromTheBottomAndSparesWhatIsPruned) {
  sh("cd mnt; mkdir -p c/{a/b/c,full,keep/d}; touch c/full/file c/keep/file");
  EXPECT_EQ(sh("bigdir find mnt/c -name keep -prune -o -type d -empty -delete -printf '%P '"),
            "a/b/c a/b a ");
  sh("bigdir find mnt/c -path '*/keep/file' -delete -o -name d -delete");
  EXPECT_EQ(sh("cd mnt/c; find . | sort | xargs"), ". ./full ./full/file ./keep\n");
}

TEST_P(FindInAMount, ExplainsABadExpression) {
  for (const auto& [expression, cause] : {std::pair{"-name x -o", "must follow '-o'"},
                                          {"'(' ')'", "must follow '('"},
                                          {"'(' -empty", "has no ')'"},
                                          {"-empty ')'", "has no '('"},
                                          {"'(' -delete ')' -empty", "must come before"},
                                          {"-user no-such-user", "cannot take 'no-such-user'"},
                                          {"-printf %-5q", "no %-5q"},
                                          {"-printf %T", "no %T"},
                                          {"-printf %l -delete", "does not go with"},
                                          {"$(yes '(' | head -n 999)", "nest too deeply"}}) {
    EXPECT_THAT(refusal(std::string("bigdir find mnt/t ") + expression), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace bigdir::test
