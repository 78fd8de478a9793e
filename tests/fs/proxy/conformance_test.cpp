#include "fs/conformance/conformance.h"

#include "fs/proxy/proxy.h"
#include "support/scratch_dir.h"

namespace bigdir::test {
namespace {

class DirectorySubject final : public Subject {
 public:
  explicit DirectorySubject(const ProxyOptions& options) : options_(options) {}

  std::unique_ptr<Filesystem> mount() override { return must(open_proxy(".", options_)); }

 private:
  const ProxyOptions options_;
  const ScratchDir scratch_;
};

constexpr ProxyOptions kCaching;
constexpr ProxyOptions kAsking{.stale = Duration::zero()};
constexpr ProxyOptions kCramped{.memory_bytes = 256 * kKiB};

INSTANTIATE_TEST_SUITE_P(Caching, AnyFilesystem,
                         testing::Values(source_of<DirectorySubject>(kCaching)));
INSTANTIATE_TEST_SUITE_P(AskingEveryTime, AnyFilesystem,
                         testing::Values(source_of<DirectorySubject>(kAsking)));
INSTANTIATE_TEST_SUITE_P(Cramped, AnyFilesystem,
                         testing::Values(source_of<DirectorySubject>(kCramped)));

}  // namespace
}  // namespace bigdir::test
