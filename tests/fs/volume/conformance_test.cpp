#include "fs/conformance/conformance.h"

#include "engine/key_space.h"
#include "fs/volume/rig/sim_volume.h"
#include "support/fake_environment.h"

namespace bigdir::test {
namespace {

class VolumeSubject final : public Subject {
 public:
  VolumeSubject(NewVolume what, VolumeOptions options)
      : options_(std::move(options)), disk_(must(make_sim_volume(what, environment_))) {}

  std::unique_ptr<Filesystem> mount() override {
    return must(open_sim_volume(*disk_, options_, environment_)).fs;
  }

 private:
  FakeEnvironment environment_;
  const VolumeOptions options_;
  const std::shared_ptr<SimDisk> disk_;
};

const auto kShipped = testing::Values(source_of<VolumeSubject>(NewVolume{}, VolumeOptions{}));
INSTANTIATE_TEST_SUITE_P(Volume, AnyFilesystem, kShipped);
INSTANTIATE_TEST_SUITE_P(Volume, StoredFilesystem, kShipped);
INSTANTIATE_TEST_SUITE_P(Volume, DurableFilesystem, kShipped);

// With its background threads always at work, and compressed in extents.
SubjectFactory tiny_volume() {
  VolumeOptions options = tiny_options();
  options.tuning.threads = true;
  options.tuning.min_run_names = 16;
  options.tuning.max_table_names = 64;
  options.tuning.min_segment_bytes_for_extents = 0;
  return source_of<VolumeSubject>(NewVolume{.compress = true, .segment_bytes = 2 * kExtentBytes},
                                  options);
}
INSTANTIATE_TEST_SUITE_P(TinyVolume, AnyFilesystem, testing::Values(tiny_volume()));
INSTANTIATE_TEST_SUITE_P(TinyVolume, StoredFilesystem, testing::Values(tiny_volume()));
INSTANTIATE_TEST_SUITE_P(TinyVolume, DurableFilesystem, testing::Values(tiny_volume()));

}  // namespace
}  // namespace bigdir::test
