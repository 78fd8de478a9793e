#include "ops/bulk/batch.h"

#include <gtest/gtest.h>

#include <random>

#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "ops/bulk/importer.h"
#include "support/expect.h"

namespace bigdir::test {
namespace {

// A server replays whatever any user sends it.
TEST(Batches, ThatAreMangledHarmNothingOutsideThePlace) {
  std::string sound;
  ops::BatchWriter writer([&](std::string& batch) {
    sound += batch;
    return Status();
  });
  const Xattr note{"user.note", "value"};
  must(writer.add({.path = "a/b", .attr = {.mode = S_IFDIR | 0755}, .xattrs = {&note, 1}}));
  must(writer.add({.path = "a/l", .attr = {.mode = S_IFLNK}, .target = "../.."}));
  must(writer.add({.path = "a/m/small", .attr = {.mode = S_IFREG}, .contents = "bytes"}));
  must(writer.add({.path = "a/./large", .attr = {.mode = S_IFREG}, .streamed = true}));
  must(writer.write(5000, "bytes"));
  must(writer.end_contents(9000));
  must(writer.add({.path = "again", .link_to = "a/large", .contents = "bytes"}));
  must(writer.flush());

  const auto fs = must(
      open_posix(open_memory({}, Environment::system()), {.xattrs = true}, Environment::system()));
  const Paths paths(*fs, kRootIno, {}, Escape::kStayAtRoot);
  ops::NoProblems problems;
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string batch = sound;
    for (int i = 0; i < 3; ++i) batch[random() % batch.size()] = "./l\0\1\x7f\xff"[random() % 7];
    const ops::ImportRules rules{.updates = round % 2 == 0, .deletes = round % 3 == 0};
    const auto importer = must(ops::Importer::start(paths, std::to_string(round), rules, problems));
    (void)importer->find_unchanged(batch);
    refused += replay(batch, *importer, problems).code() == EPROTO ? 1 : 0;
    must(importer->finish(ops::Stream::kWhole));
    ASSERT_EQ(must(fs->count_entries({}, kRootIno)), round + 1);
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace bigdir::test
