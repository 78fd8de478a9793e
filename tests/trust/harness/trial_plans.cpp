#include <random>

#include "engine/key_space.h"
#include "trust/harness/trial.h"

namespace bigdir::test {

Trial random_trial(uint64_t seed, size_t operations) {
  std::mt19937_64 random(~seed);
  const auto one_in = [&](uint64_t odds) { return random() % odds == 0; };
  Trial trial{.seed = seed, .script = random_script(seed, operations), .interleave = !one_in(4)};
  trial.encrypts = seed % 3 == 0;
  trial.volume.compress = one_in(4);
  if (one_in(4)) trial.volume.cap_bytes = (17 + random() % 8) * kMinSegmentBytes;
  if (one_in(6)) trial.host_bytes = (17 + random() % 8) * kMinSegmentBytes;
  if (one_in(3)) trial.options.dirhash_max_bytes = random() % (16 * kKiB);
  VolumeTuning& tuning = trial.options.tuning;
  tuning.verify_lookups = one_in(2);
  if (one_in(3)) tuning.memtable_bytes = 4 * kKiB;
  if (one_in(3)) tuning.cache_bytes = one_in(2) ? 0 : kMiB;
  if (one_in(3)) tuning.node_bytes = 128 << random() % 5;
  tuning.compresses_nodes = one_in(3);
  if (seed % 16 == kSeedOfRollbacks) {
    trial.script = with_snapshots_in_use(seed, std::move(trial.script));
    trial.quota = {operations * (100 + random() % 400), operations / (4 + random() % 4)};
  }
  if (seed % 16 != kSeedOfExtents) return trial;
  // They need larger writes, and segments that can hold them.
  constexpr uint64_t kScale = 4;
  trial.script = random_script(seed, operations, 3 * kExtentBytes);
  trial.volume.compress = true;
  trial.volume.segment_bytes = kScale * kMinSegmentBytes;
  trial.volume.cap_bytes *= kScale;
  if (trial.host_bytes) *trial.host_bytes *= kScale;
  tuning.min_segment_bytes_for_extents = 0;
  return trial;
}

Trial short_trial(uint64_t number) {
  return {.seed = number, .setup = short_script_setup(), .script = short_script(number)};
}

}  // namespace bigdir::test
