#include "fs/source/options.h"

#include <gtest/gtest.h>

#include "base/units.h"
#include "support/expect.h"

namespace bigdir {
namespace {

std::string complaint_about(SourceKind kind, std::string_view option) {
  SourceOptions options;
  const Status applied = apply_source_option(options, kind, option);
  return applied.ok() ? "accepted" : applied.error().message();
}

TEST(SourceOptions, EachSetsItsOwnField) {
  SourceOptions options;
  for (const char* option :
       {"ro", "noxattr", "size=1G", "memory=64M", "dirty=2M", "dirhash_min=3k", "dirhash_max=0"}) {
    test::must(apply_source_option(options, SourceKind::kVolume, option));
  }
  for (const char* option : {"stale=0", "timeout=0.25", "threads=3", "noahead"}) {
    test::must(apply_source_option(options, SourceKind::kDirectory, option));
  }
  EXPECT_TRUE(options.read_only && !options.xattrs && !options.read_ahead);
  EXPECT_EQ(options.size_bytes, kGiB);
  EXPECT_EQ(options.memory_bytes, 64 * kMiB);
  EXPECT_EQ(options.dirty_bytes, 2 * kMiB);
  EXPECT_EQ(options.dirhash_min_bytes, 3 * kKiB);
  EXPECT_EQ(options.dirhash_max_bytes, 0U);
  EXPECT_EQ(options.stale, Duration::zero());
  EXPECT_EQ(options.timeout, std::chrono::milliseconds(250));
  EXPECT_EQ(options.threads, 3U);
}

TEST(SourceOptions, ThoseForSharingSetTheirs) {
  SourceOptions options{.follow = true};
  for (const char* option : {"nofollow", "wait=0", "cache=/scratch", "cache_size=1G"})
    test::must(apply_source_option(options, SourceKind::kVolume, option));
  EXPECT_FALSE(options.follow);
  EXPECT_EQ(options.wait, Duration::zero());
  EXPECT_EQ(options.cache, "/scratch");
  EXPECT_EQ(options.cache_bytes, kGiB);
  EXPECT_EQ(complaint_about(SourceKind::kVolume, "cache="), "option 'cache': needs a directory");
}

TEST(SourceOptions, MistakesAreNamed) {
  using enum SourceKind;
  EXPECT_EQ(complaint_about(kMemory, "sise=1G"), "unknown option 'sise'");
  EXPECT_EQ(complaint_about(kMemory, "dirty=8M"), "option 'dirty' does not apply to mem:");
  EXPECT_EQ(complaint_about(kDirectory, "size=1G"), "option 'size' does not apply to a directory");
  EXPECT_EQ(complaint_about(kVolume, "ro=no"), "option 'ro': takes no value");
  EXPECT_EQ(complaint_about(kVolume, "size"), "option 'size': needs a size, such as 512M");
  EXPECT_EQ(complaint_about(kVolume, "memory=512"), "option 'memory': must be at least 16 MiB");
  for (const char* option : {"stale=-1", "stale=nan", "stale=1e30", "stale=", "timeout=0",
                             "threads=0", "threads=9999"}) {
    EXPECT_NE(complaint_about(kDirectory, option), "accepted") << option;
  }
}

TEST(SourceOptions, TheDefaultBudgetSuitsTheMachine) {
  EXPECT_EQ(memory_budget({}, 128 * kMiB), 32 * kMiB);
  EXPECT_EQ(memory_budget({}, 8 * kGiB), kGiB);
  EXPECT_EQ(memory_budget({}, 1024 * kGiB), 4 * kGiB);
  EXPECT_EQ(memory_budget({.memory_bytes = 9 * kGiB}, 8 * kGiB), 9 * kGiB);
}

}  // namespace
}  // namespace bigdir
