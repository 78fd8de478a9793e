#include <random>

#include "engine/backend/s3/bucket_test.h"
#include "fs/conformance/operations/files.h"
#include "fs/conformance/operations/generator.h"
#include "fs/volume/name_index/run.h"
#include "trust/harness/digest.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;

using BucketFollower = BucketTest;

TEST_F(BucketFollower, ShowsEachCommitAndNothingBetween) {
  const OpenVolume writer = open_writer();
  const OpenVolume follower = open_follower();
  std::mt19937_64 random(1);
  const std::vector<Operation> operations = random_operations({.operations = 1500, .syncs = false});
  for (const Operation& operation : operations) {
    (void)run(writer, operation);
    if (random() % 25 != 0) continue;
    const uint64_t shown = must(digest_of(*follower.fs));
    must(random() % 3 == 0 ? writer.volume->engine().writer()->checkpoint()
                           : writer.fs->sync(kRootIno));
    ASSERT_EQ(must(digest_of(*follower.fs)), shown);
    pass(4s);
    writer.volume->run_background_work();
    ASSERT_EQ(must(digest_of(*follower.fs)), must(digest_of(*writer.fs)));
  }
  EXPECT_GT(follower.stat("follower.moves"), 40U);
  EXPECT_THAT(log_.lines(), testing::IsEmpty());
}

TEST_F(BucketFollower, FindsEveryNameWhileTheWritersIndexIsMergedAndDropped) {
  const OpenVolume writer = open_writer();
  const OpenVolume follower = open_follower();
  for (int i = 0; i < 240; ++i) {
    const std::string name = "file-" + std::to_string(i % 60);
    const bool fills = i / 60 % 2 == 0;
    must(fills ? store(writer, name, "x") : unlink(writer, name));
    writer.volume->run_background_work();
    must(i % 3 == 0 ? writer.volume->engine().writer()->checkpoint() : writer.fs->sync(kRootIno));
    pass(4s);
    ASSERT_EQ(load(follower, name).code(), fills ? 0 : ENOENT) << i;
    ASSERT_EQ(must(digest_of(*follower.fs)), must(digest_of(*writer.fs))) << i;
  }
  EXPECT_GT(writer.stat("dirhash.merges"), 0U);
  EXPECT_GT(follower.stat("dirhash.buckets_read"), 0U);
  EXPECT_THAT(log_.lines(), testing::IsEmpty());
}

TEST_F(BucketFollower, RebuildsADamagedIndexOnceHoweverOftenItMoves) {
  const OpenVolume writer = open_writer();
  const OpenVolume follower = open_follower();
  for (int i = 0; i < 20; ++i) must(store(writer, "file-" + std::to_string(i), "x"));
  writer.volume->run_background_work();
  Engine& engine = writer.volume->engine();
  must(engine.update([&](kv::WriteTransaction& tx) -> Status {
    TRY(engine.admit(tx, 0, Intent::kFree));
    tx.erase(KeyRange::from(bigdir::Run::start_key(kRootIno, 1)));
    return {};
  }));
  must(engine.writer()->checkpoint());
  for (uint64_t moves = 1; moves <= 3; ++moves) {
    must(writer.fs->set_attr({}, kRootIno, {.mode = 0755}));
    must(writer.fs->sync(kRootIno));
    pass(4s);
    must(load(follower, "file-0"));
    EXPECT_EQ(follower.stat("follower.moves"), moves);
  }
  EXPECT_THAT(log_.lines(), testing::ElementsAre(testing::HasSubstr("rebuilding the name index")));
}

TEST_F(BucketFollower, OnlyReadsAndOnlyWhenItIsUsed) {
  must(store(open_writer(), "file", "x"));
  uint64_t requests = 0;
  const OpenVolume follower = open_follower([&](const s3::HttpRequest& request, const auto& serve) {
    EXPECT_EQ(request.method + request.url.query, "GET");
    ++requests;
    return serve();
  });
  must(load(follower, "file"));
  const uint64_t before = requests;
  pass(1h);
  for (int i = 0; i < 10; ++i) must(load(follower, "file"));
  EXPECT_EQ(requests, before + 1);
  EXPECT_EQ(unlink(follower, "file").code(), EROFS);
}

TEST_F(BucketFollower, WhatItRepliesRunsOutBeforeItMoves) {
  const OpenVolume writer = open_writer();
  const OpenVolume follower = open_follower();
  must(store(writer, "file", "x"));
  environment_.sleep(1s);
  const Duration left = must(follower.fs->get_attr(kRootIno)).lifetime.left;
  EXPECT_GT(left, 1s);
  environment_.sleep(left);
  EXPECT_EQ(load(follower, "file").code(), ENOENT);
  environment_.sleep(1s);
  must(load(follower, "file"));
  EXPECT_EQ(must(writer.fs->get_attr(kRootIno)).lifetime.left, Duration::max());
}

TEST_F(BucketFollower, KeepsItsStateThroughAnOutageAndThenCatchesUp) {
  const OpenVolume writer = open_writer();
  must(store(writer, "old", "x"));
  bool up = true;
  const OpenVolume follower =
      open_follower([&](const s3::HttpRequest&, const auto& serve) -> Result<s3::HttpReply> {
        return up ? serve() : complaint(503, "SlowDown");
      });
  must(load(follower, "old"));
  must(store(writer, "new", "x"));
  up = false;
  pass(1min);
  must(load(follower, "old"));
  EXPECT_GT(follower.stat("follower.since_contact_us"), 60'000'000U);
  EXPECT_TRUE(log_.mentions("cannot follow the writer"));
  up = true;
  pass(4s);
  must(load(follower, "new"));
}

TEST_F(BucketFollower, AnOpenFileOutlivesItsNameForTheGracePeriod) {
  const OpenVolume writer = open_writer();
  disk_->options.memory_bytes = 0;
  const OpenVolume follower = open_follower();
  const auto let_follow = [&](int commits) {
    for (int i = 0; i < commits; ++i) {
      must(store(writer, std::to_string(environment_.random()), "x"));
      pass(4s);
      writer.volume->run_background_work();
      must(follower.fs->get_attr(kRootIno));
    }
  };
  let_follow(3);
  must(store(writer, "file", std::string(100'000, 'a')));
  let_follow(2);
  const Ino file = must(follower.fs->lookup({}, kRootIno, "file")).ino;
  must(run(writer, {.verb = Verb::kWrite, .path = "file", .bytes = "last", .offset = 50'000}));
  let_follow(1);
  must(unlink(writer, "file"));
  let_follow(9);
  EXPECT_EQ(load(follower, "file").code(), ENOENT);
  EXPECT_EQ(must(read_file(*follower.fs, file, 49'999, 6)), "alasta");

  pass(20min);
  let_follow(1);
  EXPECT_EQ(read_file(*follower.fs, file, 0, 100'000).code(), ESTALE);
}

TEST_F(BucketFollower, ADeletedSnapshotStaysReadableForTheGracePeriodAndIsThenFreed) {
  const OpenVolume writer = open_writer();
  must(store(writer, "file", std::string(500'000, 's')));
  must(writer.volume->snapshots().create("then"));
  must(unlink(writer, "file"));
  disk_->options.memory_bytes = 0;
  VolumeOptions options = tiny_options();
  options.snapshot = "then";
  options.tuning.cache_bytes = 0;
  const OpenVolume snapshot = must(try_open(options));
  const auto wait = [&](std::chrono::seconds time) {
    for (int i = 0; i < 4; ++i) {
      pass(time / 4);
      writer.volume->run_background_work();
    }
  };
  wait(24h);
  must(writer.volume->snapshots().remove("then"));
  wait(14min);
  EXPECT_EQ(must(load(snapshot, "file")).size(), 500'000U);
  wait(2min);
  EXPECT_EQ(load(snapshot, "file").code(), ESTALE);
  EXPECT_LT(bucket().stored_bytes(), 100'000U);
}

TEST_F(BucketFollower, ADirectoryThatIsBeyondTheGracePeriodDoesNotPassForEmpty) {
  const OpenVolume writer = open_writer();
  for (int i = 0; i < 100; ++i) must(store(writer, std::to_string(i), ""));
  must(writer.fs->close());
  disk_->options.memory_bytes = 0;
  VolumeOptions options = tiny_options();
  options.read_only = true;
  options.tuning.cache_bytes = 0;
  const OpenVolume reader = must(try_open(options));
  const std::unique_ptr<Listing> listing = must(reader.fs->open_dir({}, kRootIno));
  must(reader.fs->lookup({}, kRootIno, "99"));
  for (const std::string& name : bucket().names()) bucket().erase(name);
  EXPECT_EQ(read_entries(*listing, kListingStart).code(), ESTALE);
}

}  // namespace
}  // namespace bigdir::test
