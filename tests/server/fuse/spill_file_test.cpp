#include "server/fuse/spill_file.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "base/text.h"
#include "support/expect.h"
#include "support/scratch_dir.h"

namespace bigdir::fuse {
namespace {

// The contents of the file without a name that this process has open in `directory`.
std::string unnamed_file_in(const std::string& directory) {
  for (const auto& open : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    if (std::filesystem::read_symlink(open, ignored).parent_path() ==
        std::filesystem::canonical(directory))
      return test::must(read_text_file(open.path()));
  }
  return "";
}

TEST(SpillFile, ShowsTheHostNothingOfAnEncryptedVolume) {
  const std::string request = "the contents of a file";
  for (const bool encrypts : {false, true}) {
    const test::ScratchDir scratch;
    SpillFile file(scratch.path(), encrypts);
    const SpillFile::Slot slot = test::must(file.put(request));
    EXPECT_EQ(unnamed_file_in(scratch.path()) == request, !encrypts);
    Buffer taken = test::must(file.take(slot));
    EXPECT_EQ(std::string(taken.bytes().begin(), taken.bytes().end()), request);
  }
}

}  // namespace
}  // namespace bigdir::fuse
