#pragma once

#include <memory>

#include "engine/backend/backend.h"
#include "engine/backend/s3/client.h"

namespace bigdir {

struct BucketOptions {
  // For the segments on their way to the bucket, and for what was read from it.
  uint64_t memory_bytes = 128 * kMiB;
  // How long a request is tried again before it fails.
  Duration timeout = std::chrono::minutes(2);
  // How long a writer may be silent before another may take its place.
  Duration lease = std::chrono::seconds(30);
  // How long a new writer waits for one that is not closing.
  Duration patience = kNoticeTime;
  // How long a dead segment stays, for readers.
  Duration grace = std::chrono::minutes(15);
  // Without threads a run can be replayed exactly, and only commits renew the lease.
  bool threads = true;
};

// A volume in an object store: one object for each segment, and one for the superblock. Only kWrite
// takes the lease, or needs any right but to read. Errors name the address.
Result<std::unique_ptr<Backend>> open_bucket_backend(s3::Connection connection, OpenMode mode,
                                                     const BucketOptions& options,
                                                     Environment& environment);

// Fails if there is a volume already. If it is closed before its first superblock, or its process
// dies, the address stays free, and what it stored is removed then or by the next to create there.
Result<std::unique_ptr<Backend>> create_bucket_backend(s3::Connection connection,
                                                       const BucketOptions& options,
                                                       Environment& environment);

}  // namespace bigdir
