#pragma once

#include <gtest/gtest.h>

#include "fs/volume/rig/sim_volume.h"
#include "support/expect.h"
#include "support/fake_environment.h"

namespace bigdir::test {

// A volume whose limits are lowered, so that thousands of files behave as millions would.
// Its tests count work, never time.
class ScaledVolume : public testing::Test {
 protected:
  ScaledVolume() : disk_(must(make_sim_volume({.segment_bytes = 64 * kKiB}, environment_))) {}

  void mount() {
    open_ = {};
    open_ = must(open_sim_volume(*disk_, options_, environment_));
  }
  void remount() {
    must(fs().close());
    mount();
  }
  Filesystem& fs() { return *open_.fs; }
  uint64_t stat(const std::string& name) { return open_.stat(name); }

  static std::string name_of(uint64_t number) {
    return "a-name-of-" + std::to_string(10'000'000'000 + number);
  }

  Ino make(Ino dir, const std::string& name, uint32_t mode = S_IFREG) {
    const Ino ino = must(fs().make({}, {dir, name}, {.mode = mode})).ino;
    fs().forget(ino, 1);
    return ino;
  }
  // Background work gets a turn now and then.
  void make_files(uint64_t first, uint64_t end, Ino dir = kRootIno) {
    for (uint64_t number = first; number < end; ++number) {
      make(dir, name_of(number));
      if (number % 64 == 0) open_.volume->run_background_work();
    }
  }
  bool exists(uint64_t number, Ino dir = kRootIno) {
    const Result<Attr> found = fs().lookup({}, dir, name_of(number));
    if (found.code() == ENOENT) return false;
    fs().forget(must(found).ino, 1);
    return true;
  }
  // How much a counter rises during `work`.
  template <class Work>
  uint64_t cost(const std::string& counter, Work work) {
    const uint64_t before = stat(counter);
    work();
    return stat(counter) - before;
  }
  // Lets the volume fall idle, and do all that it then would.
  void rest() {
    for (int turn = 0; turn < 3; ++turn) {
      environment_.sleep(std::chrono::seconds(5));
      open_.volume->run_background_work();
    }
  }

  FakeEnvironment environment_;
  std::shared_ptr<SimDisk> disk_;
  VolumeOptions options_{.dirhash_max_bytes = 256 * kKiB,
                         .tuning = {.node_bytes = 2 * kKiB,
                                    .memtable_bytes = 256 * kKiB,
                                    .cache_bytes = 128 * kKiB,
                                    .min_run_names = 128,
                                    .max_table_names = 512,
                                    .threads = false}};
  OpenVolume open_;
};

}  // namespace bigdir::test
