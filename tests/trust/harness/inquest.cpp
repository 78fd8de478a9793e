#include "trust/harness/inquest.h"

#include <fmt/core.h>

#include "engine/engine.h"
#include "support/fake_environment.h"
#include "trust/harness/digest.h"

namespace bigdir::test {

Result<size_t> Inquest::identify(Filesystem& fs, const Promise& promise) const {
  const uint64_t digest = TRY(digest_of(fs));
  if (const auto state = model_.find(digest, promise.durable, promise.newest)) return *state;
  const std::optional<size_t> other = model_.find(digest, 0, model_.newest());
  return Error(EINVAL,
               fmt::format("expected a state from {} to {}, but found {}", promise.durable,
                           promise.newest, other ? std::to_string(*other) : "one that never was"));
}

// Narrows the promise to the state that it finds.
Result<OpenVolume> Inquest::recover(SimDisk& image, Promise& promise, Environment& environment) {
  ++images_;
  TRY(verify_sim_volume(image));
  OpenVolume open = TRY(open_sim_volume(image, options_, environment));
  promise.durable = promise.newest = TRY(identify(*open.fs, promise));
  return open;
}

Status Inquest::examine(SimDisk& image, const Promise& promise) {
  constexpr uint64_t kOddsOfCrashingAgain = 16;
  FakeEnvironment environment;
  Promise found = promise;
  if (random_() % kOddsOfCrashingAgain != 0) {
    const OpenVolume open = TRY(recover(image, found, environment));
    return examine_snapshots(image, open, promise);
  }

  std::vector<std::shared_ptr<SimDisk>> later_images;
  image.set_hook([&](DiskOp op) {
    if (op != DiskOp::kRead) later_images.push_back(image.crash(random_()));
    return Status();
  });
  TRY(TRY(recover(image, found, environment)).fs->close());
  later_images.push_back(image.crash(random_()));
  for (const std::shared_ptr<SimDisk>& later : later_images) {
    const Result<OpenVolume> open = recover(*later, found, environment);
    if (!open.ok()) return open.error().within("after a crash in recovery");
    TRY(examine_snapshots(*later, *open, promise));
  }
  return {};
}

Status Inquest::examine_snapshots(SimDisk& image, const OpenVolume& open, const Promise& promise) {
  std::map<std::string, Promise::Snapshot> unseen = promise.snapshots;
  FakeEnvironment environment;
  VolumeOptions options = options_;
  for (const Snapshot& snapshot : open.volume->engine().snapshots()) {
    const auto promised = unseen.extract(options.snapshot = snapshot.name);
    if (!promised) return Error(EINVAL, fmt::format("snapshot {} should be gone", snapshot.name));
    const size_t state = promised.mapped().state;
    const Result<size_t> found =
        identify(*TRY(open_sim_volume(image, options, environment)).fs, {state, state});
    if (!found.ok()) return found.error().within("snapshot " + snapshot.name);
  }
  for (const auto& [name, snapshot] : unseen) {
    if (snapshot.certain) return Error(EINVAL, fmt::format("snapshot {} is lost", name));
  }
  return {};
}

}  // namespace bigdir::test
