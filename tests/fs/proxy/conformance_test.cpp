#include "fs/conformance/conformance.h"

#include "fs/proxy/ahead.h"
#include "support/scratch_dir.h"

namespace bigdir::test {
namespace {

class DirectorySubject final : public Subject {
 public:
  explicit DirectorySubject(const AheadOptions& options) : options_(options) {}

  std::unique_ptr<Filesystem> mount() override { return must(open_ahead(".", options_)); }

 private:
  const AheadOptions options_;
  const ScratchDir scratch_;
};

constexpr AheadOptions kCaching;
constexpr AheadOptions kAsking{.stale = Duration::zero()};
constexpr AheadOptions kCramped{.memory_bytes = 256 * kKiB};

INSTANTIATE_TEST_SUITE_P(Caching, AnyFilesystem,
                         testing::Values(source_of<DirectorySubject>(kCaching)));
INSTANTIATE_TEST_SUITE_P(AskingEveryTime, AnyFilesystem,
                         testing::Values(source_of<DirectorySubject>(kAsking)));
INSTANTIATE_TEST_SUITE_P(Cramped, AnyFilesystem,
                         testing::Values(source_of<DirectorySubject>(kCramped)));

}  // namespace
}  // namespace bigdir::test
