#pragma once

#include <gmock/gmock.h>

#include "engine/backend/s3/rig/bucket_disk.h"
#include "engine/engine.h"
#include "fs/conformance/operations/executors.h"
#include "support/expect.h"
#include "support/fake_environment.h"
#include "support/log_capture.h"

namespace bigdir::test {

// An empty volume in a simulated bucket, and short ways to use it.
class BucketTest : public testing::Test {
 protected:
  Result<OpenVolume> try_open(const VolumeOptions& options = tiny_options(),
                              SimBucket::Network network = nullptr) {
    disk_->network = std::move(network);
    Result<OpenVolume> opened = open_sim_volume(*disk_, options, environment_);
    disk_->network = nullptr;
    return opened;
  }
  OpenVolume open_writer(SimBucket::Network network = nullptr) {
    return must(try_open(tiny_options(), std::move(network)));
  }
  OpenVolume open_follower(SimBucket::Network network = nullptr) {
    VolumeOptions options = tiny_options();
    options.read_only = options.follow = true;
    return must(try_open(options, std::move(network)));
  }

  // On every clock.
  void pass(std::chrono::seconds time) {
    environment_.sleep(time);
    bucket().pass(time);
  }
  SimBucket& bucket() { return *disk_->bucket; }

  static Result<std::string> run(const OpenVolume& open, const Operation& operation) {
    return FilesystemExecutor(*open.fs).run(operation);
  }
  // Makes a file, and syncs it.
  static Status store(const OpenVolume& open, const std::string& path, const std::string& bytes) {
    TRY(run(open, {.verb = Verb::kMake, .path = path, .mode = S_IFREG | 0644}));
    TRY(run(open, {.verb = Verb::kWrite, .path = path, .bytes = bytes}));
    return open.fs->sync(kRootIno);
  }
  static Result<std::string> load(const OpenVolume& open, const std::string& path) {
    return run(open, {.verb = Verb::kRead, .path = path, .length = kMiB});
  }
  static Status unlink(const OpenVolume& open, const std::string& path) {
    TRY(run(open, {.verb = Verb::kUnlink, .path = path}));
    return {};
  }

  const LogCapture log_;
  FakeEnvironment environment_;
  std::shared_ptr<BucketDisk> disk_ = make_bucket_volume(environment_);
};

}  // namespace bigdir::test
