#include "engine/backend/file/file_backend.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <vector>

#include "base/interrupt.h"
#include "base/mutex.h"
#include "base/sharded_counter.h"
#include "engine/backend/file/file_lease.h"
#include "engine/backend/file/superblock_area.h"

namespace bigdir {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kUseLock = 0;
// Held, shared, by every user of the volume until it begins to close.
constexpr uint64_t kStayLock = 1;
constexpr uint64_t kFirstSnapshotLock = 16;
// Each user also holds the one of these that has its process id, so that a refusal can name it.
constexpr uint64_t kFirstProcessLock = uint64_t{1} << 62;
constexpr uint64_t kProcessLocks = uint64_t{1} << 32;

Error explain_conflict(Disk& disk) {
  const Result<bool> can_read = disk.try_lock(kUseLock, PinMode::kShared);
  const bool has_writer = !can_read.ok() || !*can_read;
  if (const std::optional<ProcessId> writer = has_writer ? FileLease::holder(disk) : std::nullopt) {
    return FileLease::in_use_by(*writer);
  }
  const Result<std::optional<uint64_t>> lock = disk.find_lock(kFirstProcessLock, kProcessLocks);
  const std::string user = lock.ok() && *lock >= kFirstProcessLock
                               ? fmt::format("process {}", **lock - kFirstProcessLock)
                               : "another process";
  return {EBUSY, fmt::format("the volume is in use: {} {}", user,
                             has_writer ? "is writing to it"
                                        : "is reading it, and a writer needs it alone")};
}

Status lock_for_use(Disk& disk, OpenMode mode, Environment& environment) {
  if (mode == OpenMode::kSnapshot) return {};
  const PinMode wanted = mode == OpenMode::kWrite ? PinMode::kExclusive : PinMode::kShared;
  const Duration start = environment.uptime();
  while (!TRY(disk.try_lock(kUseLock, wanted))) {
    const Duration timeout = TRY(disk.find_lock(kStayLock, 1)) ? kNoticeTime : kClosingTime;
    if (environment.uptime() - start > timeout) return explain_conflict(disk);
    TRY(check_interrupt());
    environment.sleep(5ms);
  }
  TRY(disk.try_lock(kStayLock, PinMode::kShared));
  (void)disk.try_lock(kFirstProcessLock + ::getpid(), PinMode::kShared);
  return {};
}

class FileBackend final : public Backend {
 public:
  FileBackend(std::unique_ptr<Disk> disk, std::string name, const FileOptions& options,
              Environment& environment)
      : disk_(std::move(disk)),
        name_(std::move(name)),
        options_(options),
        environment_(environment) {}

  Status create() {
    TRY(lock_for_use(*disk_, OpenMode::kWrite, environment_));
    return take_lease();
  }

  Status open(OpenMode mode) {
    TRY(lock_for_use(*disk_, mode, environment_));
    if (mode == OpenMode::kWrite) {
      const SuperblockRecord before = TRY(read_superblock_record(*disk_));
      if (options_.check_superblock != nullptr) TRY(options_.check_superblock(before.superblock));
      TRY(take_lease());
    }
    const SuperblockRecord record = TRY(read_superblock_record(*disk_));
    segment_bytes_ = record.segment_bytes;
    damaged_superblocks_ = record.damaged_copies;
    // Skip ahead of any superblock that the previous writer may still have in flight. The margin is
    // even, so that the pairs of copies keep alternating.
    next_sequence_ = record.sequence + 1 + (expects_stray_writes() ? 1024 : 0);
    return {};
  }

  BackendTraits traits() const override {
    return {.appends = true,
            .makes_holes = makes_holes_,
            .expects_stray_writes = expects_stray_writes(),
            .best_segment_bytes = 2 * kMiB,
            .commit_delay = 500ms,
            .max_log_blocks = 2048,
            .timeout = options_.timeout};
  }
  const std::string& name() const override { return name_; }
  uint64_t segment_bytes() const override { return segment_bytes_; }
  void format(uint64_t segment_bytes) override { segment_bytes_ = segment_bytes; }

  Result<std::string> read_superblock() override {
    return TRY(read_superblock_record(*disk_)).superblock;
  }

  Status write_superblock(std::string_view superblock) override {
    // A superblock that arrives late takes the place of one pair of copies, so then both are
    // written.
    for (int pairs = expects_stray_writes() ? 2 : 1; pairs > 0; --pairs) {
      TRY(check_lease());
      TRY(write_superblock_record(*disk_,
                                  {next_sequence_, segment_bytes_, std::string(superblock)}));
      TRY(sync());
      ++next_sequence_;
    }
    // If the lease still holds, any later writer starts from this superblock.
    return check_lease();
  }

  Status read(SegmentId segment, uint64_t offset, std::span<char> into) override {
    reads_.tally();
    read_bytes_.tally(into.size());
    const uint64_t start = start_of(segment.slot) + offset;
    if (into.empty() ? TRY(disk_->size()) >= start
                     : TRY(read_or_diagnose(*disk_, start, into)) == into.size()) {
      return {};
    }
    return Error(Error::kDamage,
                 fmt::format("the volume file is truncated: it has {} bytes and needs at least {}",
                             TRY(disk_->size()), start + into.size()));
  }

  void evict(SegmentId segment, uint64_t offset, uint64_t length) override {
    const uint64_t start = start_of(segment.slot) + offset;
    disk_->uncache(start - start % kSectorBytes,
                   round_up(length + start % kSectorBytes, kSectorBytes));
  }

  Status write(SegmentId segment, uint64_t offset, std::string_view bytes) override {
    TRY(check_lease());
    written_bytes_ += bytes.size();
    return disk_->write(start_of(segment.slot) + offset, bytes);
  }

  void expect_no_reads(SegmentId segment, uint64_t offset, uint64_t length) override {
    const uint64_t start = start_of(segment.slot) + offset;
    const Lock lock(mutex_);
    if (unwanted_.empty() || unwanted_.back().second != start) unwanted_.emplace_back(start, start);
    unwanted_.back().second += length;
  }

  Status seal(SegmentId /*segment*/) override { return {}; }

  Status sync() override {
    ++syncs_;
    const Stretches unwanted = [this] {
      const Lock lock(mutex_);
      return std::exchange(unwanted_, {});
    }();
    // The host may have dropped what it could not write, so a later success would mean nothing.
    if (const Status synced = disk_->sync(); !synced.ok())
      return Error(Error::kFatal, synced.error().message());
    for (const auto& [start, end] : unwanted) disk_->uncache(start, end - start);
    return {};
  }

  Status remove(SegmentId /*segment*/) override { return {}; }

  Status remove_all_but(std::span<const SegmentId> keep) override {
    uint64_t gap = start_of(0);
    for (const SegmentId& segment : keep) {
      const uint64_t start = start_of(segment.slot);
      if (start > gap) TRY(punch(gap, start - gap));
      gap = start + segment_bytes_;
    }
    return shrink_to(gap);
  }

  Status reserve(uint32_t slot) override { return disk_->allocate(start_of(slot), segment_bytes_); }

  Status release(uint32_t slot, uint64_t offset) override {
    if (offset >= segment_bytes_) return {};
    return punch(start_of(slot) + offset, segment_bytes_ - offset);
  }

  Status release_from(uint32_t slot) override { return shrink_to(start_of(slot)); }
  Result<uint64_t> free_bytes() override { return disk_->free_bytes(); }

  Status pin(uint64_t snapshot, PinMode mode) override {
    if (TRY(disk_->try_lock(kFirstSnapshotLock + snapshot, mode))) return {};
    return Error(EBUSY);
  }

  void begin_closing() override {
    (void)disk_->try_lock(kStayLock, PinMode::kNone);
    if (lease_) lease_->begin_closing();
  }

  void report(Stats& stats) override {
    stats["backend.reads"] = reads_.sum();
    stats["backend.read_bytes"] = read_bytes_.sum();
    stats["backend.written_bytes"] = written_bytes_;
    stats["backend.syncs"] = syncs_;
    stats["backend.damaged_roots"] = damaged_superblocks_;
  }

 private:
  using Stretches = std::vector<std::pair<uint64_t, uint64_t>>;

  // The superblock area has the place of a slot before the first.
  uint64_t start_of(uint32_t slot) const { return (uint64_t{slot} + 1) * segment_bytes_; }

  Status take_lease() {
    TRY(lease_.emplace(*disk_, name_, environment_).acquire(options_.lease));
    if (options_.threads) lease_->start_renewing();
    return {};
  }

  bool expects_stray_writes() const { return lease_ && lease_->has_replaced_rival(); }
  Status check_lease() { return lease_ ? lease_->check() : Error(EROFS); }

  Status punch(uint64_t offset, uint64_t length) {
    TRY(check_lease());
    Status punched = disk_->punch(offset, length);
    if (punched.code() != EOPNOTSUPP) return punched;
    makes_holes_ = false;
    return {};
  }

  Status shrink_to(uint64_t size) {
    if (TRY(disk_->size()) <= size) return {};
    TRY(check_lease());
    return disk_->truncate(size);
  }

  const std::unique_ptr<Disk> disk_;
  const std::string name_;
  const FileOptions options_;
  Environment& environment_;
  std::optional<FileLease> lease_;  // A writer's.
  uint64_t segment_bytes_ = 0;
  uint64_t next_sequence_ = 0;
  uint64_t damaged_superblocks_ = 0;
  Mutex mutex_;
  Stretches unwanted_ GUARDED_BY(mutex_);  // To be dropped from the host's cache once synced.
  std::atomic<bool> makes_holes_ = true;
  ShardedCounter reads_;
  ShardedCounter read_bytes_;
  std::atomic<uint64_t> written_bytes_ = 0;
  std::atomic<uint64_t> syncs_ = 0;
};

}  // namespace

Result<std::unique_ptr<Backend>> open_disk_backend(std::unique_ptr<Disk> disk, std::string name,
                                                   OpenMode mode, Environment& environment,
                                                   const FileOptions& options) {
  auto backend =
      std::make_unique<FileBackend>(std::move(disk), std::move(name), options, environment);
  TRY(backend->named(backend->open(mode)));
  return backend;
}

Result<std::unique_ptr<Backend>> create_disk_backend(std::unique_ptr<Disk> disk, std::string name,
                                                     const FileOptions& options) {
  auto backend = std::make_unique<FileBackend>(std::move(disk), std::move(name), options,
                                               Environment::system());
  TRY(backend->named(backend->create()));
  return backend;
}

Result<std::unique_ptr<Backend>> open_file_backend(const std::string& path, OpenMode mode,
                                                   const FileOptions& options) {
  return open_disk_backend(TRY(open_host_file(path, mode == OpenMode::kWrite, options.cache)), path,
                           mode, Environment::system(), options);
}

Result<std::unique_ptr<Backend>> create_file_backend(const std::string& path) {
  return create_disk_backend(TRY(create_host_file(path)), path, {});
}

}  // namespace bigdir
