#include "engine/backend/file/file_backend.h"

#include <fmt/core.h>

#include <atomic>
#include <vector>

#include "base/mutex.h"
#include "base/sharded_counter.h"
#include "engine/backend/file/file_lease.h"
#include "engine/backend/file/file_locks.h"
#include "engine/backend/file/superblock_area.h"
#include "engine/backend/read_hints.h"

namespace bigdir {
namespace {

using namespace std::chrono_literals;

class FileBackend final : public Backend {
 public:
  FileBackend(std::unique_ptr<Disk> disk, std::string name, const FileOptions& options,
              Environment& environment)
      : disk_(std::move(disk)),
        name_(std::move(name)),
        options_(options),
        environment_(environment) {}

  Status create() {
    TRY(locks_.take(OpenMode::kWrite, options_.patience));
    locks_.set_pending(1, true);  // There is nothing to read before the first commit.
    return take_lease();
  }

  Status open(OpenMode mode) {
    TRY(locks_.take(mode, options_.patience));
    if (mode == OpenMode::kWrite) {
      const SuperblockRecord before = TRY(read_superblock_record(*disk_));
      if (options_.check_superblock != nullptr) TRY(options_.check_superblock(before.superblock));
      TRY(take_lease());
    }
    SuperblockRecord record = TRY(read_record());
    // It may only have met the writer.
    if (!lease_ && record.damaged_copies > 0) record = TRY(read_record());
    segment_bytes_ = record.segment_bytes;
    damaged_superblocks_ = record.damaged_copies;
    // Skip ahead of any superblock that the previous writer may still have in flight. The margin is
    // even, so that the pairs of copies keep alternating.
    next_sequence_ = record.sequence + 1 + (expects_stray_writes() ? 1024 : 0);
    first_superblock_ = std::move(record.superblock);
    return {};
  }

  BackendTraits traits() const override {
    return {.appends = true,
            .makes_holes = makes_holes_,
            .expects_stray_writes = expects_stray_writes(),
            .best_segment_bytes = 2 * kMiB,
            .commit_delay = 500ms,
            .max_log_blocks = 2048,
            .grace = options_.grace.value_or(15min),
            .sees_readers = !options_.grace && !disk_->is_shared(),
            .poll_gap = lease_ ? 0s : 3s,
            .timeout = options_.timeout};
  }
  const std::string& name() const override { return name_; }
  uint64_t segment_bytes() const override { return segment_bytes_; }
  void format(uint64_t segment_bytes) override { segment_bytes_ = segment_bytes; }

  Result<std::string> read_superblock() override {
    locks_.remind_writer();
    return TRY(read_record()).superblock;
  }

  Result<std::string> first_superblock() override {
    return lease_ ? read_superblock() : first_superblock_;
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
    locks_.remind_writer();
    reads_.tally();
    read_bytes_.tally(into.size());
    const uint64_t start = start_of(segment.slot) + offset;
    if (FreshReads::is_active()) uncache(segment.slot, start, into.size());
    if (TRY(try_read(start, into))) return {};
    if (may_be_outdated()) {
      disk_->revalidate();  // The file may have grown.
      if (TRY(try_read(start, into))) return {};
    }
    return Error(Error::kDamage,
                 fmt::format("the volume file is truncated: it has {} bytes and needs at least {}",
                             TRY(disk_->size()), start + into.size()));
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

  SegmentPlace place_of(SegmentId segment) const override {
    return {.descriptor = disk_->descriptor(), .offset = start_of(segment.slot)};
  }

  Status copy_segment(const SegmentPlace& from, SegmentId to, uint64_t length) override {
    if (from.descriptor < 0) return Error(ENOTSUP);
    TRY(check_lease());
    return disk_->copy(from, start_of(to.slot), length);
  }

  Status sync() override {
    ++syncs_;
    const Stretches unwanted = [this] {
      const Lock lock(mutex_);
      return std::exchange(unwanted_, {});
    }();
    // The host may have dropped what it could not write, so a later success would mean nothing.
    if (const Status synced = disk_->sync(); !synced.ok())
      return Error(Error::kFatal, synced.error().message());
    for (const auto& [start, end] : unwanted) disk_->uncache_soon(start, end - start);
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

  Status pin(uint64_t snapshot, PinMode mode) override { return locks_.pin(snapshot, mode); }
  void set_pending(uint64_t epoch, bool is_pending) override {
    locks_.set_pending(epoch, is_pending);
  }

  void begin_closing() override {
    locks_.begin_closing();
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

  // Whether a writer on another machine may have changed what this one has cached.
  bool may_be_outdated() const { return !lease_ && disk_->is_shared(); }

  Result<SuperblockRecord> read_record() {
    return read_superblock_record(*disk_, /*direct=*/may_be_outdated());
  }

  void uncache(uint32_t slot, uint64_t start, uint64_t length) {
    // The host keeps a large page unless all of it goes.
    if (may_be_outdated()) return disk_->uncache(start_of(slot), segment_bytes_);
    const uint64_t skip = start % kSectorBytes;
    disk_->uncache(start - skip, round_up(skip + length, kSectorBytes));
  }

  // False if the file ends too soon.
  Result<bool> try_read(uint64_t start, std::span<char> into) {
    if (into.empty()) return TRY(disk_->size()) >= start;
    if (may_be_outdated() && FreshReads::is_active()) {  // A share's client may have a cache too.
      const uint64_t skip = start % kSectorBytes;
      std::string sectors(round_up(skip + into.size(), kSectorBytes), '\0');
      if (const Result<size_t> count = disk_->read_direct(start - skip, sectors); count.ok()) {
        sectors.copy(into.data(), into.size(), skip);
        return *count >= skip + into.size();
      }
    }
    return TRY(read_or_diagnose(*disk_, start, into)) == into.size();
  }

  Status take_lease() {
    TRY(lease_.emplace(*disk_, name_, environment_).acquire(options_.lease, options_.patience));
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
  FileLocks locks_{*disk_, environment_};
  std::optional<FileLease> lease_;  // A writer's.
  uint64_t segment_bytes_ = 0;
  uint64_t next_sequence_ = 0;
  uint64_t damaged_superblocks_ = 0;
  std::string first_superblock_;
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
