#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/interrupt.h"
#include "base/result.h"
#include "base/stats.h"
#include "base/units.h"

namespace bigdir {

class Cipher;

// A file finds a segment by its slot, which is reused. A bucket names it by its serial, which never
// is. Serials start at 1.
struct SegmentId {
  uint32_t slot = 0;
  uint64_t serial = 0;

  friend bool operator==(const SegmentId&, const SegmentId&) = default;
};

// Writes start and end on this boundary, so that a synced sector is never written again.
inline constexpr uint64_t kSectorBytes = 4 * kKiB;
inline constexpr uint64_t kMinSegmentBytes = 32 * kKiB;
inline constexpr uint64_t kMaxSegmentBytes = 64 * kMiB;
inline constexpr uint64_t kMaxSuperblockBytes = 2 * kKiB;

// How long opening waits for another user of the volume, and for one that is closing. umount(2)
// does not wait for the server, which needs a moment to notice and to begin closing.
inline constexpr Duration kNoticeTime = std::chrono::seconds(2);
inline constexpr Duration kClosingTime = std::chrono::minutes(10);

enum class OpenMode : uint8_t {
  kWrite,      // The one writer.
  kRead,       // Beside anybody. What it reads stays in place for the grace period.
  kSnapshot,   // The same, but only what is pinned or held stays in place.
  kReadAlone,  // Keeps a file's writer out, for reading bytes that no checksum vouches for.
};

enum class PinMode : uint8_t { kNone, kShared, kExclusive };
// Stands for the present state among the pins. No snapshot has this number.
inline constexpr uint64_t kPresentPin = 0;

struct BackendTraits {
  // Whether a segment can grow after a sync. If not, each commit seals what it wrote.
  bool appends = true;
  // Whether a free slot below a used one takes no space, as far as `release` has shown.
  bool makes_holes = true;
  // Whether late writes of the writer before may still land in the slots that it was using.
  bool expects_stray_writes = false;
  // The size to give the segments of a new volume.
  uint64_t best_segment_bytes = 0;
  // How long a change may wait for its commit to begin.
  Duration commit_delay{};
  // How many log blocks a mount may have to read, one after another.
  uint64_t max_log_blocks = 0;
  // How long a dead segment must stay, for readers that cannot pin it.
  Duration grace{};
  // Whether every such reader holds `kPresentPin`, so that without one no grace is needed.
  bool sees_readers = false;
  // Unless this is zero, a writer elsewhere may replace the superblock, which is worth reading this
  // often.
  Duration poll_gap{};
  // How long a caller waits for storage that keeps failing, before it gets an error.
  Duration timeout = std::chrono::minutes(2);
};

// Where a segment's bytes are, in terms that let the host or the service copy them.
struct SegmentPlace {
  std::string object;  // BUCKET/KEY, or else it is in a file:
  int descriptor = -1;
  uint64_t offset = 0;
};

constexpr bool is_lack_of_space(int code) {
  return code == ENOSPC || code == EDQUOT || code == EFBIG;
}

constexpr bool is_segment_size(uint64_t bytes) {
  return std::has_single_bit(bytes) && bytes >= kMinSegmentBytes && bytes <= kMaxSegmentBytes;
}

// Sleeps, or fails with the error of `check_interrupt`.
inline Status pause_for(Environment& environment, Duration duration) {
  for (; duration > Duration::zero(); duration -= kInterruptPollGap) {
    TRY(check_interrupt());
    environment.sleep(std::min<Duration>(duration, kInterruptPollGap));
  }
  return {};
}

// Where a volume's segments and its superblock are kept. It knows nothing of what they hold.
// Any thread may call; one thread at a time writes a given segment, or syncs, or writes the
// superblock.
//
// A call that fails has lost nothing that an earlier one accepted, and may be made again with the
// same arguments, unless its error is kFatal. A call that waits does so for about `timeout` at
// most, and heeds `check_interrupt`.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual BackendTraits traits() const = 0;
  // For messages.
  virtual const std::string& name() const = 0;
  virtual uint64_t segment_bytes() const = 0;
  // What seals the blocks of an encrypted volume, or null. Segments pass through here sealed.
  virtual Cipher* cipher() const { return nullptr; }
  // The first call on a backend that was just created. The volume exists from its first superblock.
  virtual void format(uint64_t segment_bytes) = 0;

  virtual Result<std::string> read_superblock() = 0;
  // The stored form that opening found, which tells how to decrypt it. This may save a request.
  virtual Result<std::string> first_superblock() { return read_superblock(); }
  // Replaces the superblock atomically and durably.
  virtual Status write_superblock(std::string_view superblock) = 0;

  // Fills all of `into`, or fails. What was written can be read at once. The error is kDamage only
  // if the bytes are gone for good, and kStale if a writer elsewhere may have freed the segment.
  // With nothing to fill, a file checks that it reaches so far or, at offset 0, that the segment
  // has not been freed. It heeds the scopes of read_hints.h.
  virtual Status read(SegmentId segment, uint64_t offset, std::span<char> into) = 0;
  // Adds whole sectors to the end of a segment. `offset` is its length so far.
  virtual Status write(SegmentId segment, uint64_t offset, std::string_view bytes) = 0;
  // A hint that what was just written will not be read soon, so it need not be cached.
  virtual void expect_no_reads(SegmentId /*segment*/, uint64_t /*offset*/, uint64_t /*length*/) {}
  // Nothing more will be written to this segment.
  virtual Status seal(SegmentId segment) = 0;
  virtual SegmentPlace place_of(SegmentId /*segment*/) const { return {}; }
  // Writes and seals a whole segment, whose bytes do not pass through this process. After an error
  // it can still be written.
  virtual Status copy_segment(const SegmentPlace& /*from*/, SegmentId /*to*/, uint64_t /*length*/) {
    return Error(ENOTSUP);
  }
  // Makes sealed segments durable and, if the backend appends, all the others.
  virtual Status sync() = 0;
  // No superblock refers to this segment any more.
  virtual Status remove(SegmentId segment) = 0;
  // Removes what a crash left behind. `keep` is in order of slot.
  virtual Status remove_all_but(std::span<const SegmentId> keep) = 0;

  // Sets space aside so that filling the slot cannot fail for lack of it, or gives ENOSPC.
  virtual Status reserve(uint32_t slot) = 0;
  // Gives back a slot's space from `offset` on.
  virtual Status release(uint32_t slot, uint64_t offset) = 0;
  // Gives back all slots from `slot` on.
  virtual Status release_from(uint32_t slot) = 0;
  virtual Result<uint64_t> free_bytes() = 0;

  // A reader pins a snapshot shared, and the writer pins it exclusively to delete it. EBUSY if
  // another process holds a pin that conflicts.
  virtual Status pin(uint64_t snapshot, PinMode mode) = 0;
  // While an epoch is pending, a reader that opens the volume may wait for its commit. Never
  // blocks.
  virtual void set_pending(uint64_t /*epoch*/, bool /*is_pending*/) {}
  // Makes whoever opens the volume next wait instead of failing.
  virtual void begin_closing() = 0;
  virtual void report(Stats& stats) = 0;

  // `result`, with this backend's name before the message of any error.
  template <class T>
  Result<T> named(Result<T> result) const {
    if (result.ok()) return result;
    return result.error().within(name());
  }
};

}  // namespace bigdir
