#include "engine/backend/s3/rig/bucket_disk.h"

namespace bigdir::test {

s3::Connection BucketDisk::connect() {
  if (network) return bucket->connect(network);
  return bucket->connect(
      [this, alive = shared_from_this()](const s3::HttpRequest& request,
                                         const SimBucket::Serve& serve) -> Result<s3::HttpReply> {
        const Status allowed = before(request.method == "GET"   ? DiskOp::kRead
                                      : request.method == "PUT" ? DiskOp::kWrite
                                                                : DiskOp::kPunch);
        if (allowed.ok()) return serve();
        if (++failures_ % 2 == 0) serve();
        // Or else a lease that could not be released would never end.
        bucket->pass(std::chrono::hours(1));
        return allowed.error();
      });
}

Result<std::unique_ptr<Backend>> BucketDisk::create_backend(Environment& environment) {
  return create_bucket_backend(connect(), options, environment);
}

Result<std::unique_ptr<Backend>> BucketDisk::open_backend(OpenMode mode, Environment& environment) {
  return open_bucket_backend(connect(), mode, options, environment);
}

std::shared_ptr<SimDisk> BucketDisk::crash(uint64_t /*seed*/) {
  auto image = std::make_shared<BucketDisk>(options, bucket->clone());
  image->is_encrypted = is_encrypted;
  image->bucket->pass(std::chrono::hours(1));
  return image;
}

std::shared_ptr<BucketDisk> make_bucket_volume(Environment& environment) {
  auto disk = std::make_shared<BucketDisk>();
  format_sim_volume(*disk, kTinyVolume, environment).take();
  return disk;
}

}  // namespace bigdir::test
