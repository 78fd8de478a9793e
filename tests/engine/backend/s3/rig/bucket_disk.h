#pragma once

#include "engine/backend/s3/rig/sim_bucket.h"
#include "fs/volume/rig/sim_volume.h"

namespace bigdir::test {

// A bucket in the place of a simulated disk, so that all that runs on one runs on the other. To the
// hook, a GET is a read, a PUT a write and a DELETE a punch. A PUT that it fails may have arrived.
class BucketDisk final : public SimDisk {
 public:
  explicit BucketDisk(BucketOptions chosen = kWithoutThreads,
                      std::shared_ptr<SimBucket> objects = std::make_shared<SimBucket>())
      : options(chosen), bucket(std::move(objects)) {}

  Result<std::unique_ptr<Backend>> create_backend(Environment& environment) override;
  Result<std::unique_ptr<Backend>> open_backend(OpenMode mode, Environment& environment) override;
  // The writer has died, and its lease has run out.
  std::shared_ptr<SimDisk> crash(uint64_t seed) override;

  // For the backends that are opened from now on. A network takes the place of the hook.
  BucketOptions options;
  SimBucket::Network network;
  const std::shared_ptr<SimBucket> bucket;

 private:
  s3::Connection connect();

  std::atomic<uint64_t> failures_ = 0;
};

// Holds an empty volume with the smallest segments.
std::shared_ptr<BucketDisk> make_bucket_volume(Environment& environment);

}  // namespace bigdir::test
