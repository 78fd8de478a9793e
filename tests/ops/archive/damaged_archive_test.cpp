#include <fcntl.h>

#include "ops/archive/archive.h"
#include "ops/bulk/every_place.h"

namespace bigdir::test {
namespace {

// What a reader sends as whole files.
class WholeFiles final : public ops::MemberSink, public ops::Problems {
 public:
  Status add(const ops::Member& member) override {
    if (S_ISREG(member.attr.mode)) contents.emplace_back(member.contents);
    // No checksum covers the type of a zip's member.
    if (S_ISLNK(member.attr.mode)) contents.emplace_back(member.target);
    return {};
  }
  void report(std::string_view /*path*/, const Error& /*error*/) override { has_failed = true; }

  static WholeFiles in(const std::string& archive) {
    put_file("archive", archive);
    const UniqueFd file = open_file("archive", O_RDONLY);
    WholeFiles files;
    ops::ArchiveRead reading;
    if (!read_archive(file.get(), reading, files, files).ok()) files.has_failed = true;
    return files;
  }

  std::vector<std::string> contents;
  bool has_failed = false;
};

class DamagedArchives : public MountTest {
 protected:
  void SetUp() override {
    MountTest::SetUp();
    sh(R"sh(mkdir d; seq 1000 1060 >d/f; touch -d @1000000000 d/f d
      bigdir create v.bigdir; bigdir import d v.bigdir:/
      for ending in tgz tar.bz2 tar.xz tar.zst zip cpio; do bigdir export v.bigdir:/ own.$ending; done
      cd d; tar -c f | lz4 -q >../tar.lz4; zip -q0 ../stored.zip f; echo f | cpio --quiet -o -H crc >../crc
      tar -c f | xz | gzip >../tar.xz.gz)sh");
    sound_ = must(read_text_file("d/f"));
  }

  const std::vector<std::string> names_{"own.tgz",   "own.tar.bz2", "own.tar.xz", "own.tar.zst",
                                        "own.zip",   "own.cpio",    "tar.lz4",    "stored.zip",
                                        "tar.xz.gz", "crc"};
  std::string sound_;
};

TEST_F(DamagedArchives, NeverGiveWrongBytes) {
  for (const std::string& name : names_) {
    const std::string archive = must(read_text_file(name));
    ASSERT_THAT(WholeFiles::in(archive).contents, testing::ElementsAre(sound_)) << name;
    int refused = 0;
    for (size_t at = 0; at < archive.size(); at += 5) {
      std::string damaged = archive;
      damaged[at] ^= static_cast<char>(1 << at % 8);
      const WholeFiles files = WholeFiles::in(damaged);
      refused += files.has_failed ? 1 : 0;
      // A cpio's header has no checksum, and may come to say that the file is something else.
      if (!name.ends_with("cpio") && name != "crc" && !files.has_failed) {
        EXPECT_EQ(files.contents.size(), 1U) << name << " at " << at;
      }
      EXPECT_THAT(files.contents, testing::Each(sound_)) << name << " at " << at;
    }
    EXPECT_GT(refused, 20) << name;
  }
}

TEST_F(DamagedArchives, AreRefusedIfAnyOfTheirLastBytesIsMissing) {
  for (const std::string& name : names_) {
    if (name == "crc") continue;  // It ends in padding.
    const std::string archive = must(read_text_file(name));
    for (size_t missing = 1; missing <= 24; ++missing) {
      EXPECT_TRUE(WholeFiles::in(archive.substr(0, archive.size() - missing)).has_failed)
          << name << " less " << missing;
    }
  }
}

TEST_P(EveryPlace, BytesThatFailAChecksumAreNotLeftAndReplaceNothing) {
  sh(R"sh(mkdir d old empty; echo new >d/a; head -c 600K /dev/urandom >d/b; echo old >old/a
    tar -C d -czf a.tgz a b; cp a.tgz sound.tgz
    printf XXXXXXXX | dd of=a.tgz bs=1 seek=150000 conv=notrunc status=none
    bigdir import old $P/old; bigdir import empty $P/empty)sh");
  for (const std::string place : {"old", "empty", "missing"}) {
    EXPECT_THAT(refusal("bigdir import a.tgz $P/" + place), HasSubstr("damaged"));
    EXPECT_THAT(refusal("bigdir import <(cat a.tgz) $P/" + place), HasSubstr("damaged"));
    EXPECT_THAT(refusal("head -c -1 sound.tgz | bigdir import - $P/" + place),
                HasSubstr("truncated"));
  }
  EXPECT_EQ(sh("bigdir find $P/ -mindepth 1 | sed 's,^[^/]*/,,' | sort; bigdir cat $P/old/a"),
            "empty\nold\nold/a\nold\n");
  sh("cat sound.tgz | bigdir import - $P/old; bigdir export $P/old out; diff -r d out");
}

TEST_P(EveryPlace, AMemberThatFailsItsOwnChecksumIsLeftOut) {
  sh(R"sh(mkdir d; cd d; { echo NEEDLE; seq 100000; } >bad; ln bad twin; echo good >good
    ls | cpio --quiet -o -H crc >../cpio; zip -q0 ../a.zip bad good; cd ..
    for f in cpio a.zip; do
      printf X | dd of=$f bs=1 seek=$(grep -abo NEEDLE $f | cut -d: -f1) conv=notrunc status=none
    done)sh");
  EXPECT_THAT(refusal("bigdir import cpio $P/c"), HasSubstr("checksum is wrong"));
  EXPECT_THAT(refusal("bigdir import a.zip $P/z"), HasSubstr("bad: CRC error"));
  EXPECT_EQ(sh("bigdir ls $P/c; bigdir ls $P/z"), "good\ngood\n");
}

}  // namespace
}  // namespace bigdir::test
