#include "fs/source/source.h"

#include <gtest/gtest.h>

#include "base/machine.h"
#include "support/expect.h"
#include "support/scratch_dir.h"

namespace bigdir {
namespace {

using test::must;

uint64_t capacity_of(const std::string& text, const SourceOptions& options) {
  const std::unique_ptr<Filesystem> fs = must(open_source(must(parse_source(text)), options)).fs;
  const uint64_t bytes = must(fs->usage()).total_bytes;
  must(fs->close());
  return bytes;
}

TEST(Source, ItsKindFollowsFromItsText) {
  const test::ScratchDir scratch;
  EXPECT_EQ(must(parse_source("mem:")).kind, SourceKind::kMemory);
  EXPECT_EQ(must(parse_source(".")).kind, SourceKind::kDirectory);
  EXPECT_EQ(must(parse_source("./mem:")).kind, SourceKind::kVolume);
  EXPECT_EQ(must(parse_source("new.bigdir")).location, scratch.path() + "/new.bigdir");
  for (const char* text : {"", "mem:1G", "ftp://host/path"})
    EXPECT_FALSE(parse_source(text).ok()) << text;
}

TEST(Source, MemoryTakesHalfTheMachineUnlessTold) {
  EXPECT_EQ(capacity_of("mem:", {}), usable_memory_bytes() / 2);
  EXPECT_EQ(capacity_of("mem:", {.size_bytes = 8 * kMiB}), 8 * kMiB);
}

TEST(Source, AVolumeRemembersItsCap) {
  const test::ScratchDir scratch;
  must(create_source(must(parse_source("data.bigdir")), {.size_bytes = 256 * kMiB}));
  const uint64_t capacity = capacity_of("data.bigdir", {});
  EXPECT_LE(capacity, 256 * kMiB);
  EXPECT_GT(capacity, 128 * kMiB);
}

TEST(Source, ANewVolumeCanBeOpenedReadOnlyAndBelongsToItsMaker) {
  const test::ScratchDir scratch;
  const Source source = must(parse_source("data.bigdir"));
  must(create_source(source, {}));
  const std::unique_ptr<Filesystem> fs = must(open_source(source, {.read_only = true})).fs;
  EXPECT_EQ(must(fs->get_attr(kRootIno)).uid, ::geteuid());
  must(fs->close());
}

}  // namespace
}  // namespace bigdir
