#include "ops/bulk/every_place.h"

namespace bigdir::test {
namespace {

// What depends on the archive alone, and not on the kind of place.
class Archives : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    sh("bigdir create v");
  }

  static void python(const std::string& program) {
    sh("python3 - <<'END'\nimport io, struct, tarfile, zipfile\n" + program + "\nEND");
  }

  static std::string listing(const std::string& archive, const std::string& format) {
    return sh("umask 027; bigdir import " + archive + " v:/in; bigdir export v:/in out; " +
              "find out -mindepth 1 -printf '" + format + "\\n' | LC_ALL=C sort; " +
              "chmod -R u+w out; rm -r out; bigdir rm -r v:/in 2>&-");
  }
};

TEST_F(Archives, FromWindowsHaveTheirNamesAndTheUmask) {
  python(R"py(
with zipfile.ZipFile("a.zip", "w") as z:
    for name, attributes in ("cafQ", 0x20), ("sub\\locked", 0x21), ("empty/", 0x10), ("marked-é", 0x20):
        member = zipfile.ZipInfo(name)
        member.create_system, member.external_attr = 0, attributes
        z.writestr(member, "" if name.endswith("/") else "x")
data = open("a.zip", "rb").read().replace(b"cafQ", b"caf\x82")
open("a.zip", "wb").write(data))py");
  EXPECT_EQ(listing("a.zip", "%P %m"),
            "café 640\nempty 750\nmarked-é 640\nsub 750\nsub/locked 440\n");
}

TEST_F(Archives, ZipsKeepEveryNameOfUnix) {
  sh(R"sh(mkdir d; cd d; touch $'caf\xc3\xa9' $'cafe\xcc\x81' $'caf\xe9' 'a\b' $'\xc3\xa9\e'; ln -s $'\xe9' link
    chmod 604 'a\b'; touch -h -d @1000000001 *; LC_ALL=C zip -qy ../theirs.zip *; cd ..
    bigdir import d v:/d; bigdir export v:/d own.zip)sh");
  const std::string format = "%P %M %U %T@ %l";
  const std::string expected = sh("find d -mindepth 1 -printf '" + format + "\\n' | LC_ALL=C sort");
  for (const char* archive : {"theirs.zip", "own.zip", "<(cat own.zip)", "<(gzip <own.zip)"}) {
    EXPECT_EQ(listing(archive, format), expected) << archive;
  }
  python(R"(assert {"caf\xe9", "cafe\u0301"} < set(zipfile.ZipFile("own.zip").namelist()))");
}

TEST_F(Archives, AreToldByTheirFormatAndNotByTheirFirstLetters) {
  python(R"py(
with open("app.pyz", "wb") as file:
    file.write(b"#!/bin/sh\n")
    with zipfile.ZipFile(file, "w") as z: z.writestr("f", "1")
with zipfile.ZipFile("lzma.zip", "w", zipfile.ZIP_LZMA) as z:
    z.writestr("f", "12" * 100000)
    z.comment = b"c" * 30000)py");
  sh(R"sh(cat /bin/true lzma.zip >stub; mkdir d; touch d/$'\xc3\xa9' d/$'e\xcc\x81'; cp lzma.zip d/z
    LC_ALL=C.UTF-8 tar -C d --posix --pax-option=exthdr.name=PK -cf a.tar $'\xc3\xa9' $'e\xcc\x81' z
    { head -c 700 a.tar | gzip; tail -c +701 a.tar | gzip; head -c 100 /dev/zero; } >parts.tgz)sh");
  EXPECT_EQ(listing("app.pyz", "%P %s"), "f 1\n");
  EXPECT_EQ(listing("lzma.zip", "%P %s"), "f 200000\n");
  EXPECT_EQ(listing("stub", "%P %s"), "f 200000\n");
  EXPECT_EQ(listing("a.tar", "%P"), "e\xcc\x81\nz\n\xc3\xa9\n");
  EXPECT_EQ(listing("parts.tgz", "%P"), "e\xcc\x81\nz\n\xc3\xa9\n");
}

TEST_F(Archives, KeepTheNamesOfAttributes) {
  python(R"py(
with tarfile.open("mac.tar", "w", format=tarfile.PAX_FORMAT) as tar:
    member = tarfile.TarInfo("f")
    member.pax_headers = {"LIBARCHIVE.xattr.com.apple.a%20%2541": "MQ", "SCHILY.xattr.com.apple.a%20%2541": "1"}
    tar.addfile(member))py");
  EXPECT_EQ(
      sh("bigdir import mac.tar v:/mac; bigdir export v:/mac mac; getfattr mac/f | grep user"),
      "user.com.apple.a %41\n");
  sh(R"sh(mkdir d; touch d/f; for name in 'a b' a=b 100%25 é; do setfattr -n "user.$name" -v 1 d/f; done
    tar -C d --xattrs -cf gnu.tar f; bigdir import gnu.tar v:/a; bigdir export v:/a own.tar
    bigdir import own.tar v:/b; bigdir export v:/b out)sh");
  EXPECT_EQ(sh("cd out; getfattr -d f"), sh("cd d; getfattr -d f"));
}

TEST_F(Archives, AgreeWithGnuTarOnTimesBefore1970) {
  EXPECT_EQ(sh(R"sh(mkdir d gnu; touch -d @-100.25 d/f; tar -C d --posix -c f | bigdir import - v:/
    bigdir export v:/ out; bigdir export v:/ - | tar -C gnu -x; stat -c %.2Y out/f gnu/f)sh"),
            "-100.25\n-100.25\n");
}

TEST_F(Archives, SayWhatTheyCannotHold) {
  sh(R"sh(mkdir old acl pipe; touch -d 1965-05-05 old/f; mkfifo pipe/f
    touch acl/f; chmod 600 acl/f; setfacl -m u:1002:rw acl/f
    for d in old acl pipe; do bigdir import $d v:/$d; done)sh");
  for (const std::string format : {"zip", "cpio"}) {
    EXPECT_THAT(refusal("bigdir export v:/old old." + format), HasSubstr("a time before 1970"));
    EXPECT_EQ(listing("old." + format, "%Ts"), "0\n");
    EXPECT_THAT(refusal("bigdir export v:/acl acl." + format), HasSubstr("ACLs"));
    EXPECT_EQ(listing("acl." + format, "%m"), "600\n");
  }
  EXPECT_THAT(refusal("bigdir export v:/pipe pipe.zip"), HasSubstr("pipe/f: "));
}

TEST_F(Archives, GiveNobodyMoreWhereAnAclIsDropped) {
  sh(R"sh(mkdir d plain; cd d; touch granted denied masked; chmod 600 granted; chmod 644 denied masked
    setfacl -m u:1002:rw granted; setfacl -m u:1002:- denied; setfacl -m u:1002:r,m::- masked; cd ..
    bigdir import d v:/; bigdir export v:/ a.tar; tar -C plain -xpf a.tar
    bigdir import a.tar v:/again; bigdir export v:/again out)sh");
  EXPECT_EQ(sh("stat -c %a plain/{granted,masked}"), "600\n604\n");
  EXPECT_EQ(sh("cd out; getfacl *"), sh("cd d; getfacl *"));
  mount("-o noxattr mem:");
  EXPECT_THAT(refusal("bigdir import d mnt/d"), HasSubstr("noxattr"));
  EXPECT_THAT(Process("bigdir export v:/again mnt/out").wait().err, HasSubstr("posix_acl_access"));
  EXPECT_EQ(sh("stat -c %a mnt/{d,out}/* | uniq"), "600\n");
}

TEST_F(Archives, ACpioHasLinksAndChecksumsThatGnuCpioAccepts) {
  sh(R"sh(mkdir d out; seq 200000 >d/large; ln d/large d/twin; echo x >'d/TRAILER!!!'; ln -s x d/link
    touch d/empty; ln d/empty d/void; bigdir import d v:/; bigdir export v:/ a.cpio)sh");
  EXPECT_EQ(sh(R"sh(head -c 6 a.cpio; cd out; cpio --quiet -i <../a.cpio 2>&1
    diff -r --no-dereference . ../d; stat -c %h twin void)sh"),
            "0707022\n2\n");
  EXPECT_EQ(listing("a.cpio", "%P %n"), "TRAILER!!! 1\nempty 2\nlarge 2\nlink 1\ntwin 2\nvoid 2\n");
}

TEST_F(Archives, ACpioKeepsLinksThatAreThousandsOfDirectoriesApart) {
  EXPECT_EQ(sh(R"sh(mkdir d; cd d; mkdir {1..2100}; echo x >a; ln a z; echo y >y
    for format in crc odc bin; do
      printf '%s\n' a {1..2100} y z | cpio --quiet -o -H $format | bigdir import - ../v:/$format
      bigdir ls --count ../v:/$format; bigdir cat ../v:/$format/{a,y,z}
      bigdir ls --json ../v:/$format | grep -c '"type":"file".*"links":2'
    done | xargs)sh"),
            "2103 x y x 2 2103 x y x 2 2103 x y x 2\n");
}

TEST_F(Archives, ThatAreReplacedStayPrivate) {
  EXPECT_EQ(sh("touch a.tar; chmod 640 a.tar; bigdir export v:/ a.tar; stat -c %a a.tar"), "640\n");
}

TEST_F(Archives, LeaveOutHolesOfAnySize) {
  mount("mem:");
  sh(R"sh(echo a >mnt/f; echo b | dd of=mnt/f bs=1 seek=64T conv=notrunc status=none
    truncate -s 7E mnt/f mnt/hole; bigdir export mnt a.tar; bigdir import a.tar mnt/back)sh");
  EXPECT_EQ(sh(R"sh(cd mnt/back; stat -c %s f hole; head -c 2 f
    dd if=f bs=2 count=1 skip=64T iflag=skip_bytes status=none)sh"),
            "8070450532247928832\n8070450532247928832\na\nb\n");
}

TEST_P(EveryPlace, DirectoriesThatNoMemberDescribesGetTheUmask) {
  EXPECT_EQ(sh(R"sh(mkdir -p s/d; touch s/d/f; tar -C s -cf a.tar d/f
    (umask 077; bigdir import a.tar $P/a/b); bigdir export $P/a out; stat -c %a out out/b out/b/d)sh"),
            "700\n700\n700\n");
}

TEST_P(EveryPlace, TheTopKeepsItsModeAndTime) {
  EXPECT_EQ(sh(R"sh(mkdir -m 710 d; touch d/f; touch -d @1000 d; bigdir import d $P/d
    for f in tar cpio; do
      bigdir export $P/d a.$f; bigdir import a.$f $P/$f; bigdir export $P/$f $f; stat -c '%a %Y' $f
    done)sh"),
            "710 1000\n710 1000\n");
}

TEST_P(EveryPlace, AFileReplacesOnlyAnEmptyDirectory) {
  sh(R"sh(mkdir -p old/{small,large,link,twin} new; cd new; echo x >small; seq 100000 >large
    ln -s x link; ln small twin; touch -d @1000 .; cd ..; bigdir import old $P/d; bigdir export $P/d out
    bigdir import new $P/d; bigdir export $P/d out; bigdir export $P/d fresh)sh");
  EXPECT_EQ(describe_tree("out"), describe_tree("new"));
  EXPECT_EQ(sh("stat -c %Y fresh; touch d"), "1000\n");
  EXPECT_THAT(refusal("tar -c d | bigdir import - $P/"), HasSubstr("d: Directory not empty"));
}

TEST_P(EveryPlace, AMemberFollowsTheLinksThatAreThereWhenItComes) {
  EXPECT_EQ(sh(R"sh(mkdir -p s/{a,b}; cd s; add() { tar --no-recursion -rf ../a.tar "$@"; }
    ln -s a l; touch a/1 b/2; add a b l l/1; ln -sfn b l; add l .//l/2; cd ..
    bigdir import a.tar $P/; bigdir ls $P/a; bigdir ls $P/b)sh"),
            "1\n2\n");
}

}  // namespace
}  // namespace bigdir::test
