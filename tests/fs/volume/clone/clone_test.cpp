#include "engine/copy.h"
#include "fs/volume/clone/family_test.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;

uint64_t needed_bytes(SimSite& site, const std::string& location) {
  const Recovered records = records_of(site, location);
  uint64_t bytes = 0;
  for (const auto& [slot, segment] : records.usage_table.segments())
    bytes += segment.unneeded_since == 0 ? segment.length : 0;
  return bytes;
}

void add_forty_files(Member& member) {
  for (int i = 0; i < 40; ++i) member.write(std::to_string(i), noise(i, 6000));
}

void remove_odd_files(Member& member) {
  for (int i = 1; i < 40; i += 2) member.remove(std::to_string(i));
}

TEST_P(Family, ACloneKeepsItsFilesWhateverItsParentDoes) {
  edit("/v", [](Member& volume) {
    must(volume.volume->snapshots().create("empty"));
    add_forty_files(volume);
    remove_odd_files(volume);
    must(volume.volume->snapshots().create("sparse"));
  });
  const Tree base = tree("/v");
  clone("/c");
  must(make_clone(*site_, "/v", "/old", "sparse"));
  EXPECT_EQ(needed_bytes(*site_, "/c"), 0);
  edit("/v", [](Member& volume) {
    volume.compact();
    must(volume.volume->snapshots().remove("sparse"));
    EXPECT_EQ(must(volume.volume->snapshots().measure()).size(), 1);
  });
  must(roll_back_volume(must(site_->open("/v", OpenMode::kWrite, nullptr)), tiny_options(), "empty",
                        site_->environment()));
  edit("/v", [](Member& volume) {
    volume.write("other", noise(99, 300'000));
    volume.compact();
    must(volume.volume->maintenance().mend());
  });
  for (const char* location : {"/c", "/old"}) {
    EXPECT_EQ(first_difference(base, tree(location)), "");
    expect_sound(*site_, location);
  }
  expect_sound(*site_, "/v");
}

TEST_P(Family, ACloneIsAVolumeOfItsOwn) {
  edit("/v", add_forty_files);
  const Tree base = tree("/v");
  clone("/c");
  Tree then;
  edit("/c", [&](Member& copy) {
    copy.write("0", "changed", 100);
    copy.write("new", noise(50, 100'000));
    must(copy.volume->snapshots().create("then"));
    then = describe_tree(*copy.fs);
    remove_odd_files(copy);
    copy.write("new", noise(51, 70'000));
    copy.compact();
  });
  expect_sound(*site_, "/c");
  auto backend =
      must(add_ancestors(*site_, must(site_->open("/c", OpenMode::kWrite, nullptr)), "/c"));
  must(roll_back_volume(std::move(backend), tiny_options(), "then", site_->environment()));
  clone("/cc", "/c");
  EXPECT_EQ(first_difference(then, tree("/cc")), "");
  EXPECT_EQ(first_difference(base, tree("/v")), "");
  for (const char* location : {"/c", "/cc"}) expect_sound(*site_, location);
  EXPECT_THAT(release_clone(*site_, "/v", "/c", "").error().message(), HasSubstr("of its own"));
}

TEST_P(Family, ReleasingTheLastCloneFreesItsBlocks) {
  edit("/v", add_forty_files);
  clone("/a");
  clone("/b");
  edit("/v", [](Member& volume) {
    for (int i = 0; i < 40; ++i) volume.remove(std::to_string(i));
  });
  must(release_clone(*site_, "/v", "/a", ""));
  EXPECT_FALSE(site_->has("/a"));
  edit("/v", &Member::compact);
  EXPECT_EQ(tree("/b").size(), 41);

  must(site_->remove("/b"));
  const uint64_t pin = records_of(*site_, "/v").usage_table.pins().begin()->first;
  EXPECT_EQ(release_clone(*site_, "/v", "/other", "other").code(), ENOENT);
  must(release_clone(*site_, "/v", "/other", cloning::id_of_pin(pin)));
  edit("/v", &Member::compact);
  EXPECT_TRUE(records_of(*site_, "/v").usage_table.snapshots().empty());
  EXPECT_LT(needed_bytes(*site_, "/v"), 60'000);
  expect_sound(*site_, "/v");
}

TEST_P(Family, ACloneSaysWhyItCannotBeUsed) {
  clone("/released");
  const uint64_t pin = records_of(*site_, "/released").superblock.parent.pin;
  edit("/v", [&](Member& volume) { must(volume.volume->engine().writer()->remove_pins({pin})); });
  EXPECT_THAT(refusal_of("/released"), HasSubstr("has been released from its parent, /v"));
  clone("/merged");
  merge("/merged");
  EXPECT_THAT(refusal_of("/merged"), HasSubstr("has been merged into /v"));
  EXPECT_EQ(make_clone(*site_, "/v", "/none", "no-such-snapshot").code(), ENOENT);
  clone("/c");
  EXPECT_THAT(merge_clone(*site_, "/v", "/c", {}).error().message(), HasSubstr("not a clone"));
  must(site_->remove("/v"));
  EXPECT_THAT(refusal_of("/c"), HasSubstr("its parent, /v, is gone"));
  must(create_volume(*must(site_->create("/v", nullptr)), kTinyVolume, site_->environment()));
  EXPECT_THAT(refusal_of("/c"), HasSubstr("another volume is there"));
  EXPECT_THAT(merge_clone(*site_, "/c", "/v", {}).error().message(), HasSubstr("another volume"));
}

TEST_P(Family, TheCopyOfACloneNeedsNoParent) {
  clone("/first");
  edit("/first", add_forty_files);
  merge("/first");
  clone("/c");
  edit("/c", [](Member& copy) {
    must(copy.volume->snapshots().create("then"));
    remove_odd_files(copy);
    copy.write("new", noise(50, 50'000));
  });
  clone("/cc", "/c");
  const Tree expected = tree("/c");
  must(copy_volume(
      *must(add_ancestors(*site_, must(site_->open("/c", OpenMode::kRead, nullptr)), "/c")),
      *must(site_->create("/copy", nullptr)), site_->environment()));
  for (const char* location : {"/v", "/c"}) must(site_->remove(location));
  EXPECT_EQ(first_difference(expected, tree("/copy")), "");
  EXPECT_EQ(records_of(*site_, "/copy").usage_table.snapshots().size(), 1);
  edit("/copy", &Member::compact);
  expect_sound(*site_, "/copy");
}

TEST_P(Family, ReleasingInACopyOfTheParentLeavesTheCloneAlone) {
  clone("/c");
  must(copy_volume(*must(site_->open("/v", OpenMode::kRead, nullptr)),
                   *must(site_->create("/backup", nullptr)), site_->environment()));
  must(release_clone(*site_, "/backup", "/c", ""));
  EXPECT_TRUE(records_of(*site_, "/backup").usage_table.pins().empty());
  EXPECT_EQ(refusal_of("/c"), "it opens");
}

}  // namespace
}  // namespace bigdir::test
