#include "backend/file_backend.h"

#include <fmt/core.h>

#include <atomic>
#include <vector>

#include "backend/root_area.h"
#include "base/mutex.h"

namespace bigdir {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kUseLock = 0;
// Held, shared, by every user of the volume until it begins to close.
constexpr uint64_t kStayLock = 1;
constexpr uint64_t kFirstSnapshotLock = 16;

// umount(2) does not wait for the server, which needs a moment to notice and to begin closing.
constexpr Duration kNoticeTime = 2s;
constexpr Duration kClosingTime = 10min;

Status lock_for_use(Disk& disk, OpenMode mode, Environment& environment) {
  if (mode == OpenMode::kSnapshot) return {};
  const PinMode wanted = mode == OpenMode::kWrite ? PinMode::kExclusive : PinMode::kShared;
  const Duration start = environment.uptime();
  while (!TRY(disk.try_lock(kUseLock, wanted))) {
    const Duration patience = TRY(disk.locked_by_another(kStayLock)) ? kNoticeTime : kClosingTime;
    if (environment.uptime() - start > patience) {
      return Error(EBUSY, "the volume is in use: it can have one writer or many readers");
    }
    environment.sleep(5ms);
  }
  TRY(disk.try_lock(kStayLock, PinMode::kShared));
  return {};
}

// A bad sector and a share that is out of reach give the same error. It is the sector's if it stays
// while the host answers for another.
Result<size_t> read_or_diagnose(Disk& disk, uint64_t offset, std::span<char> into) {
  const auto may_be_bad_sector = [](int code) {
    return code == EIO || code == EBADMSG || code == EUCLEAN || code == EILSEQ || code == ENODATA;
  };
  Result<size_t> count = disk.read(offset, into);
  if (!may_be_bad_sector(count.code())) return count;
  const auto host_answers = [&] {
    std::string sector(kSectorBytes, '\0');
    return disk.read_uncached(0, sector).ok() || disk.read_uncached(kSectorBytes, sector).ok();
  };
  if (!host_answers()) return count;
  count = disk.read(offset, into);
  if (!may_be_bad_sector(count.code()) || !host_answers()) return count;
  return Error::damage(fmt::format("unreadable sector near byte {} of the volume file: {}", offset,
                                   count.error().message()));
}

class FileBackend final : public Backend {
 public:
  FileBackend(std::unique_ptr<Disk> disk, std::string name)
      : disk_(std::move(disk)), name_(std::move(name)) {}

  Status open(OpenMode mode, Environment& environment) {
    TRY(lock_for_use(*disk_, mode, environment));
    const RootRecord record = TRY(read_root_record(*disk_));
    segment_bytes_ = record.segment_bytes;
    damaged_roots_ = record.damaged_copies;
    next_sequence_ = record.sequence + 1;
    return {};
  }

  BackendTraits traits() const override {
    return {.appends = true,
            .makes_holes = makes_holes_,
            .best_segment_bytes = 2 * kMiB,
            .commit_delay = 500ms,
            .max_log_blocks = 2048};
  }
  const std::string& name() const override { return name_; }
  uint64_t segment_bytes() const override { return segment_bytes_; }
  void format(uint64_t segment_bytes) override { segment_bytes_ = segment_bytes; }

  Result<std::string> read_root() override { return TRY(read_root_record(*disk_)).root; }

  Status write_root(std::string_view root) override {
    TRY(write_root_record(*disk_, {next_sequence_, segment_bytes_, std::string(root)}));
    ++next_sequence_;
    return sync();
  }

  Status read(SegmentId segment, uint64_t offset, std::span<char> into) override {
    ++reads_;
    read_bytes_ += into.size();
    const uint64_t start = start_of(segment.slot) + offset;
    if (TRY(read_or_diagnose(*disk_, start, into)) == into.size()) return {};
    return Error::damage(
        fmt::format("the volume file is truncated: it has {} bytes and needs at least {}",
                    TRY(disk_->size()), start + into.size()));
  }

  void evict(SegmentId segment, uint64_t offset, uint64_t length) override {
    const uint64_t start = start_of(segment.slot) + offset;
    disk_->uncache(start - start % kSectorBytes,
                   round_up(length + start % kSectorBytes, kSectorBytes));
  }

  Status write(SegmentId segment, uint64_t offset, std::string_view bytes) override {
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
      return Error::fatal(synced.error().message());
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

  void begin_closing() override { (void)disk_->try_lock(kStayLock, PinMode::kNone); }

  void report(Stats& stats) override {
    stats["backend.reads"] = reads_;
    stats["backend.read_bytes"] = read_bytes_;
    stats["backend.written_bytes"] = written_bytes_;
    stats["backend.syncs"] = syncs_;
    stats["backend.damaged_roots"] = damaged_roots_;
  }

 private:
  using Stretches = std::vector<std::pair<uint64_t, uint64_t>>;

  // The root area has the place of a slot before the first.
  uint64_t start_of(uint32_t slot) const { return (uint64_t{slot} + 1) * segment_bytes_; }

  Status punch(uint64_t offset, uint64_t length) {
    Status punched = disk_->punch(offset, length);
    if (punched.code() != EOPNOTSUPP) return punched;
    makes_holes_ = false;
    return {};
  }

  Status shrink_to(uint64_t size) {
    return TRY(disk_->size()) > size ? disk_->truncate(size) : Status();
  }

  const std::unique_ptr<Disk> disk_;
  const std::string name_;
  uint64_t segment_bytes_ = 0;
  uint64_t next_sequence_ = 0;
  uint64_t damaged_roots_ = 0;
  Mutex mutex_;
  Stretches unwanted_ GUARDED_BY(mutex_);  // To be dropped from the host's cache once synced.
  std::atomic<bool> makes_holes_ = true;
  std::atomic<uint64_t> reads_ = 0;
  std::atomic<uint64_t> read_bytes_ = 0;
  std::atomic<uint64_t> written_bytes_ = 0;
  std::atomic<uint64_t> syncs_ = 0;
};

}  // namespace

Result<std::unique_ptr<Backend>> open_disk_backend(std::unique_ptr<Disk> disk, std::string name,
                                                   OpenMode mode, Environment& environment) {
  auto backend = std::make_unique<FileBackend>(std::move(disk), std::move(name));
  const Status opened = backend->open(mode, environment);
  if (!opened.ok()) return opened.error().within(backend->name());
  return backend;
}

Result<std::unique_ptr<Backend>> create_disk_backend(std::unique_ptr<Disk> disk, std::string name) {
  const Status locked = lock_for_use(*disk, OpenMode::kWrite, Environment::system());
  if (!locked.ok()) return locked.error().within(name);
  return std::make_unique<FileBackend>(std::move(disk), std::move(name));
}

Result<std::unique_ptr<Backend>> open_file_backend(const std::string& path, OpenMode mode,
                                                   HostCache cache) {
  return open_disk_backend(TRY(open_host_file(path, mode == OpenMode::kWrite, cache)), path, mode,
                           Environment::system());
}

Result<std::unique_ptr<Backend>> create_file_backend(const std::string& path) {
  return create_disk_backend(TRY(create_host_file(path)), path);
}

}  // namespace bigdir
