#include "fs/conformance/conformance.h"

#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "support/fake_environment.h"

namespace bigdir::test {
namespace {

class MemorySubject final : public Subject {
 public:
  explicit MemorySubject(int hash_bits) : hash_bits_(hash_bits) {}

  std::unique_ptr<Filesystem> mount() override {
    return must(open_posix(open_memory({.hash_bits = hash_bits_}, environment_), {.xattrs = true},
                           environment_));
  }

 private:
  const int hash_bits_;
  FakeEnvironment environment_;
};

const auto kWholeHash = testing::Values(source_of<MemorySubject>(31));
INSTANTIATE_TEST_SUITE_P(Memory, AnyFilesystem, kWholeHash);
INSTANTIATE_TEST_SUITE_P(Memory, StoredFilesystem, kWholeHash);

const auto kShortHash = testing::Values(source_of<MemorySubject>(4));
INSTANTIATE_TEST_SUITE_P(CollidingNames, AnyFilesystem, kShortHash);
INSTANTIATE_TEST_SUITE_P(CollidingNames, StoredFilesystem, kShortHash);

}  // namespace
}  // namespace bigdir::test
