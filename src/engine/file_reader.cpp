#include "engine/file_reader.h"

#include <fmt/core.h>

#include "base/blocking.h"
#include "engine/backend/read_hints.h"
#include "engine/displacement.h"
#include "engine/recovery.h"

namespace bigdir {
namespace {

class FileReader final : public ForwardingBackend {
 public:
  FileReader(std::unique_ptr<Backend> file, Environment& environment)
      : ForwardingBackend(*file), file_(std::move(file)), environment_(environment) {}

  Result<std::string> read_superblock() override {
    std::string stored = TRY(file_->read_superblock());
    // It is for the caller to explain one that cannot be used.
    if (const Result<Superblock> superblock = decode_superblock(stored); superblock.ok()) {
      const Lock lock(mutex_);
      if (!first_) first_ = *superblock;
      displacement_ = superblock->displacement;
      is_displaced_ = displacement_ != Displacement();
    }
    return stored;
  }

  Status read(SegmentId segment, uint64_t offset, std::span<char> into) override {
    if (into.empty() && offset == 0) return check_not_freed(segment);
    // The writer may have moved it back.
    if (is_displaced_ && FreshReads::is_active()) (void)read_superblock();
    const SegmentId place = displaced(segment);
    Status status = file_->read(place, offset, into);
    if (!status.is(Error::kDamage)) return status;
    TRY(check_not_freed(segment));
    const SegmentId now = displaced(segment);
    return now == place ? status : file_->read(now, offset, into);
  }

 private:
  // The segments in use, as of some commit.
  struct Census {
    Generation generation{};
    uint64_t next_serial = 0;
    std::vector<SegmentId> segments;  // By slot.

    bool knows(SegmentId segment) const { return segment.serial < next_serial; }
    bool has(SegmentId segment) const {
      const auto found = std::ranges::lower_bound(segments, segment.slot, {}, &SegmentId::slot);
      return found != segments.end() && *found == segment;
    }
  };

  SegmentId displaced(SegmentId segment) {
    if (!is_displaced_) return segment;
    const Lock lock(mutex_);
    return displacement_.place_of(segment);
  }

  Status check_not_freed(SegmentId segment) {
    if (segment.serial == 0 || !TRY(is_freed(segment))) return {};
    return Error(Error::kStale, fmt::format("its writer has freed segment {}", segment.serial));
  }

  // False also if damage keeps it from telling.
  Result<bool> is_freed(SegmentId segment) {
    const BlockingScope blocking;
    const Lock lock(census_mutex_);
    for (std::optional<Generation> tried;;) {
      if (census_.knows(segment) && !census_.has(segment)) return true;
      const Result<std::string> stored = read_superblock();
      const Result<Superblock> now = stored.ok() ? decode_superblock(*stored) : stored.error();
      if (!now.ok()) return false;
      const Superblock first = as_opened();
      if (now->uuid != first.uuid)
        return Error(Error::kStale, "another volume has taken its place");
      // Only a checkpoint frees segments.
      const Generation generation = now->checkpoint.generation;
      if (generation == first.checkpoint.generation || generation == census_.generation ||
          generation == std::exchange(tried, generation)) {
        return false;
      }
      if (const Status taken = take_census(now->displacement); !taken.is(Error::kDamage))
        TRY(taken);
    }
  }

  Superblock as_opened() {
    const Lock lock(mutex_);
    return *first_;
  }

  Status take_census(const Displacement& displacement) REQUIRES(census_mutex_) {
    DisplacedBackend moved(*file_, displacement);
    EngineContext context(moved, {.read_only = true}, environment_);
    const Recovered recovered = TRY(recover_segments(context));
    census_ = {recovered.superblock.checkpoint.generation, recovered.superblock.next_serial,
               recovered.segments};
    return {};
  }

  const std::unique_ptr<Backend> file_;
  Environment& environment_;

  Mutex census_mutex_;  // Held across reads, and taken before the other.
  Census census_ GUARDED_BY(census_mutex_);

  Mutex mutex_;
  std::optional<Superblock> first_ GUARDED_BY(mutex_);
  Displacement displacement_ GUARDED_BY(mutex_);
  std::atomic<bool> is_displaced_ = false;
};

}  // namespace

std::unique_ptr<Backend> file_reader(std::unique_ptr<Backend> file, Environment& environment) {
  auto reader = std::make_unique<FileReader>(std::move(file), environment);
  (void)reader->read_superblock();  // The caller may have been given one.
  return reader;
}

}  // namespace bigdir
