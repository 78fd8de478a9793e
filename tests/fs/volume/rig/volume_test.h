#pragma once

#include <gmock/gmock.h>

#include "engine/engine.h"
#include "fs/conformance/operations/executors.h"
#include "fs/volume/rig/sample.h"
#include "support/expect.h"
#include "support/fake_environment.h"
#include "support/log_capture.h"

namespace bigdir::test {

// A test of one simulated volume.
class VolumeTest : public testing::Test {
 protected:
  void create(const NewVolume& what = kTinyVolume) {
    open_ = {};
    disk_ = must(make_sim_volume(what, environment_));
    mount();
  }
  void mount() { open_ = must(open_sim_volume(*disk_, options_, environment_)); }
  void unmount() { must(std::exchange(open_, {}).fs->close()); }
  void remount() {
    unmount();
    mount();
  }

  LocalFilesystem& fs() const { return *open_.fs; }
  Engine& engine() const { return open_.volume->engine(); }
  Ino at(std::string_view path) const { return must(ino_at(fs(), path)); }

  static Tree tree_of(LocalFilesystem& fs) {
    FilesystemExecutor executor(fs);
    return dump_tree(executor);
  }

  const LogCapture log_;
  FakeEnvironment environment_;
  VolumeOptions options_ = tiny_options();
  std::shared_ptr<SimDisk> disk_;
  OpenVolume open_;
};

}  // namespace bigdir::test
