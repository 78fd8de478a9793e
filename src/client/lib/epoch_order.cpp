#include "client/lib/epoch_order.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/units.h"

namespace bigdir {
namespace {

// Smaller blocks mix better, and cost more requests.
constexpr uint64_t kBlockBytes = kMiB;
// What a window needs for a sample beside its contents.
constexpr uint64_t kSampleOverheadBytes = 128;
constexpr uint64_t kMaxWindowSamples = 1 << 24;
// As many as the usual window has blocks.
constexpr uint64_t kStrata = 128;

// The output function of SplitMix64. The standard's shuffle differs between libraries.
uint64_t scramble(uint64_t key, uint64_t value) {
  uint64_t x = key + (value + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// Where a random permutation of [0, size) takes `value`: a Feistel network, with cycle walking.
uint64_t permute(uint64_t value, uint64_t size, uint64_t key) {
  constexpr uint64_t kRounds = 8;
  const int half = (std::bit_width(size - 1) + 1) / 2;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  do {
    for (uint64_t round = 0; round < kRounds; ++round) {
      const uint64_t right = value & mask;
      value = right << half | ((value >> half) ^ (scramble(key, right * kRounds + round) & mask));
    }
  } while (value >= size);
  return value;
}

// One of `parts` that differ by at most one, the larger first.
SampleRange part_of(uint64_t total, uint64_t part, uint64_t parts) {
  return {part * (total / parts) + std::min(part, total % parts),
          total / parts + (part < total % parts ? 1 : 0)};
}

SampleRange share_of(uint64_t samples, const LoaderOptions& options) {
  if (options.drop_last) samples -= samples % options.ranks;
  const SampleRange rank = part_of(samples, options.rank, options.ranks);
  const uint64_t whole_batches = rank.count / options.batch_size;
  const SampleRange batches = part_of(whole_batches, options.worker, options.workers);
  const uint64_t short_batch = rank.count % options.batch_size;
  const uint64_t its_worker = whole_batches % options.workers;
  return {rank.first + batches.first * options.batch_size +
              (options.worker > its_worker ? short_batch : 0),
          batches.count * options.batch_size + (options.worker == its_worker ? short_batch : 0)};
}

enum KeyUse : uint8_t { kRotation, kStrataOrder, kBlockOrder, kWindowOrder };

}  // namespace

EpochOrder::EpochOrder(uint64_t samples, uint64_t sample_bytes, const LoaderOptions& options)
    : samples_(samples),
      shuffles_(options.shuffle),
      key_(scramble(scramble(options.seed, 0), options.epoch)),
      share_(share_of(samples, options)) {
  sample_bytes += kSampleOverheadBytes;
  // All ranks must agree on this, whatever their workers and windows. Each draws on every stratum.
  block_samples_ = std::max<uint64_t>(
      std::min(kBlockBytes / sample_bytes, samples / options.ranks / kStrata), 1);
  const uint64_t most =
      std::clamp<uint64_t>(options.window_bytes / sample_bytes, 1, kMaxWindowSamples);
  window_samples_ = size() == 0 ? 1 : divide_up(size(), divide_up(size(), most));
}

SampleRange EpochOrder::slots_of(uint64_t window) const {
  const uint64_t first = std::min(window * window_samples_, size());
  return {share_.first + first, std::min(window_samples_, size() - first)};
}

uint64_t EpochOrder::block_at(uint64_t number) const {
  const uint64_t blocks = samples_ / block_samples_;
  if (!shuffles_ || number == blocks) return number;  // The short block stays last.
  const uint64_t strata = std::min(kStrata, blocks);
  const uint64_t round = number / strata;
  // Only the first strata have a block for the last round.
  const uint64_t stratum = permute(number % strata, std::min(strata, blocks - round * strata),
                                   scramble(key_, kStrataOrder));
  const SampleRange part = part_of(blocks, stratum, strata);
  return part.first + permute(round, part.count, scramble(scramble(key_, kBlockOrder), stratum));
}

std::vector<SampleRange> EpochOrder::ranges(uint64_t window) const {
  std::vector<SampleRange> ranges;
  for (SampleRange slots = slots_of(window); slots.count > 0;) {
    const uint64_t rotation = shuffles_ ? scramble(key_, kRotation) % samples_ : 0;
    const uint64_t within = slots.first % block_samples_;
    const uint64_t first =
        (block_at(slots.first / block_samples_) * block_samples_ + within + rotation) % samples_;
    const uint64_t count = std::min({slots.count, block_samples_ - within, samples_ - first});
    ranges.push_back({first, count});
    slots = {slots.first + count, slots.count - count};
  }
  return ranges;
}

std::vector<uint32_t> EpochOrder::places(uint64_t window) const {
  const SampleRange slots = slots_of(window);
  std::vector<uint32_t> places(slots.count);
  std::iota(places.begin(), places.end(), 0);
  const uint64_t key = scramble(scramble(key_, kWindowOrder), slots.first);
  for (size_t left = places.size(); shuffles_ && left > 1; --left) {
    std::swap(places[left - 1], places[scramble(key, left) % left]);
  }
  return places;
}

}  // namespace bigdir
