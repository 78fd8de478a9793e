#pragma once

#include <map>
#include <random>

#include "fs/volume/rig/sim_volume.h"
#include "trust/harness/model.h"

namespace bigdir::test {

// What a volume has promised at some moment. The numbers are states of the model.
struct Promise {
  struct Snapshot {
    size_t state = 0;
    bool certain = false;  // Not while it is being made or deleted.
  };

  size_t durable = 0;
  size_t newest = 0;
  std::map<std::string, Snapshot> snapshots;
};

// Examines what crashes leave behind.
class Inquest {
 public:
  Inquest(const Model& model, VolumeOptions options, uint64_t seed)
      : model_(model), options_(std::move(options)), random_(seed) {}

  // Fails unless the image is sound, and opens in a state that was promised. Some images are also
  // crashed again at each step of recovering, changing and closing. The image is used up.
  Status examine(SimDisk& image, const Promise& promise);
  // Which state `fs` is in, if it is one that was promised.
  Result<size_t> identify(Filesystem& fs, const Promise& promise) const;

  uint64_t images() const { return images_; }

 private:
  Result<OpenVolume> recover(SimDisk& image, Promise& promise, Environment& environment);
  Status examine_snapshots(SimDisk& image, const OpenVolume& open, const Promise& promise);

  const Model& model_;
  const VolumeOptions options_;
  std::mt19937_64 random_;
  uint64_t images_ = 0;
};

}  // namespace bigdir::test
