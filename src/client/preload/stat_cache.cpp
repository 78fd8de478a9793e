#include "client/preload/stat_cache.h"

#include <sys/random.h>

#include <algorithm>
#include <utility>

#include "base/prefetch.h"

namespace bigdir::preload {
namespace {

struct alignas(64) Slot {
  PathKey key;
  uint64_t epoch;
  bypass::Stat stat;
};

// From 1 MiB, which is several times a listing's batch, to 32 MiB.
constexpr size_t kFewestSlots = 1 << 13;
constexpr size_t kMostSlots = 1 << 18;

Slot* slots = nullptr;
size_t slots_in_use = kFewestSlots;
uint64_t epoch_of_misses = 0;
uint64_t misses = 0;
uint64_t evictions = 0;
PathKey seed{};

uint64_t mix(uint64_t state, uint64_t input, uint64_t factor) {
  const __uint128_t product = static_cast<__uint128_t>(state ^ input) * factor;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

PathKey mix(PathKey key, uint64_t input) {
  return {mix(key.first, input, 0x9e3779b97f4a7c15), mix(key.second, input, 0xd6e8feb86659fd93)};
}

Slot* pair_for(uint64_t hash) { return &slots[hash & (slots_in_use - 2)]; }

// With two pairs to choose from, hardly any key lacks a place until the cache is half full.
std::array<Slot*, 4> places_for(PathKey key) {
  Slot* first = pair_for(key.first);
  Slot* second = pair_for(key.second);
  return {first, first + 1, second, second + 1};
}

}  // namespace

PathKey PathKey::of_directory(const Connection& connection, uint64_t ino) {
  if (seed == PathKey{}) sys(SYS_getrandom, &seed, sizeof seed, GRND_NONBLOCK);
  return mix(mix(seed, connection.serial()), ino);
}

PathKey PathKey::with(std::string_view path) const {
  constexpr uint64_t kEndOfName = '/';
  PathKey key = *this;
  uint64_t word = 0;
  for (const char byte : path) {
    word = word << 8 | static_cast<unsigned char>(byte);
    if (byte == '/' || word >> 56 != 0) key = mix(key, std::exchange(word, 0));
  }
  return mix(key, word << 8 | kEndOfName);
}

// No path gives this word.
PathKey PathKey::followed() const { return mix(*this, 0); }

void prefetch_stat(PathKey key) {
  if (slots == nullptr) return;
  const auto* pair = reinterpret_cast<const char*>(pair_for(key.first));
  for (size_t at = 0; at < 2 * sizeof(Slot); at += alignof(Slot)) prefetch_line(pair + at);
}

const bypass::Stat* find_stat(PathKey key, uint64_t epoch) {
  if (slots == nullptr) return nullptr;
  for (const Slot* slot : places_for(key)) {
    if (slot->key == key && slot->epoch == epoch) return &slot->stat;
  }
  return nullptr;
}

void remember_stat(PathKey key, uint64_t epoch, const bypass::Stat& stat) {
  if (slots == nullptr) slots = map_memory<Slot>(kMostSlots);
  if (slots == nullptr) return;
  const std::array<Slot*, 4> places = places_for(key);
  const auto* free = std::ranges::find_if(places, [&](auto* slot) { return slot->epoch != epoch; });
  *(free != places.end() ? *free : places[evictions++ % 2]) = {key, epoch, stat};
}

void note_stat_miss(uint64_t epoch) {
  misses = epoch == epoch_of_misses ? misses + 1 : 0;
  epoch_of_misses = epoch;
  if (misses > slots_in_use / 2 && slots_in_use < kMostSlots) slots_in_use = kMostSlots;
}

long store_stat(void* to, const bypass::Stat& stat, const Identity& mount) {
  struct stat status{};
  status.st_dev = (mount.minor & 0xff) | (mount.minor & ~0xffU) << 12 | mount.major << 8;
  status.st_ino = stat.ino;
  status.st_nlink = stat.links;
  status.st_mode = stat.mode;
  status.st_uid = stat.uid;
  status.st_gid = stat.gid;
  status.st_rdev = stat.device;
  status.st_size = static_cast<off_t>(stat.size);
  status.st_blksize = stat.block_size;
  status.st_blocks = static_cast<blkcnt_t>(stat.blocks);
  status.st_atim = {stat.seconds[0], stat.nanoseconds[0]};
  status.st_mtim = {stat.seconds[1], stat.nanoseconds[1]};
  status.st_ctim = {stat.seconds[2], stat.nanoseconds[2]};
  return store(to, status) ? 0 : -EFAULT;
}

long store_statx(void* to, const bypass::Stat& stat, const Identity& mount) {
  struct statx status{};
  status.stx_mask = STATX_BASIC_STATS | STATX_MNT_ID;
  status.stx_blksize = stat.block_size;
  status.stx_attributes = stat.ino == mount.ino ? STATX_ATTR_MOUNT_ROOT : 0;
  status.stx_attributes_mask = STATX_ATTR_AUTOMOUNT | STATX_ATTR_MOUNT_ROOT | STATX_ATTR_DAX;
  status.stx_nlink = stat.links;
  status.stx_uid = stat.uid;
  status.stx_gid = stat.gid;
  status.stx_mode = stat.mode;
  status.stx_ino = stat.ino;
  status.stx_size = stat.size;
  status.stx_blocks = stat.blocks;
  status.stx_atime = {stat.seconds[0], stat.nanoseconds[0]};
  status.stx_mtime = {stat.seconds[1], stat.nanoseconds[1]};
  status.stx_ctime = {stat.seconds[2], stat.nanoseconds[2]};
  status.stx_rdev_major = stat.device >> 8 & 0xfff;
  status.stx_rdev_minor = (stat.device & 0xff) | (stat.device >> 12 & 0xfff00);
  status.stx_dev_major = mount.major;
  status.stx_dev_minor = mount.minor;
  status.stx_mnt_id = mount.mount;
  return store(to, status) ? 0 : -EFAULT;
}

}  // namespace bigdir::preload
