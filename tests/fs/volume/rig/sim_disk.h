#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/mutex.h"
#include "engine/backend/file/disk.h"

namespace bigdir::test {

enum class DiskOp : uint8_t { kRead, kWrite, kSync, kAllocate, kPunch, kTruncate };

// A file on a disk that can lose power, fail and fill up. Any thread may call.
class SimDisk : public std::enable_shared_from_this<SimDisk> {
 public:
  // Runs before each operation, with no lock held. An error fails the operation. A write that fails
  // has been half done.
  using Hook = std::function<Status(DiskOp)>;

  virtual ~SimDisk() = default;

  virtual Result<std::unique_ptr<Backend>> create_backend(Environment& environment);
  virtual Result<std::unique_ptr<Backend>> open_backend(OpenMode mode, Environment& environment);
  // The file as a process would open it. Its locks end with it.
  std::unique_ptr<Disk> open();
  // The same through a share that grants every lock.
  std::unique_ptr<Disk> open_elsewhere();

  // What a power cut at this moment might leave. Each 512-byte sector that changed since the last
  // sync holds any one of the contents that it has had since, or rubbish if it was being written.
  virtual std::shared_ptr<SimDisk> crash(uint64_t seed);

  // Not while other threads use the disk.
  void set_hook(Hook hook) { hook_ = std::move(hook); }
  void set_capacity(uint64_t bytes);
  void flip_bit(uint64_t offset, int bit);
  // Until it is written again, it reads as zeros, or not at all.
  void destroy_sector(uint64_t offset, bool gives_errors);
  // The next sync reports success, and does nothing.
  void skip_next_sync();

  bool is_synced();
  uint64_t last_write_offset();
  uint64_t allocated_bytes();
  // The offsets of the bytes that are not zero, and of the short gaps between them.
  std::vector<uint64_t> telling_offsets();
  std::string contents();
  static std::shared_ptr<SimDisk> holding(std::string contents);

  // Whether the functions of sim_volume.h encrypt the volume on it.
  bool is_encrypted = false;

 protected:
  Status before(DiskOp op) { return hook_ ? hook_(op) : Status(); }

 private:
  class Handle;
  static constexpr uint64_t kPage = kSectorBytes;
  // Null for zeros.
  using Page = std::shared_ptr<const std::array<char, kPage>>;

  void set_page(uint64_t number, Page page) REQUIRES(mutex_);
  void drop_pages(uint64_t first, uint64_t end) REQUIRES(mutex_);
  Status allocate(uint64_t offset, uint64_t length) REQUIRES(mutex_);

  Hook hook_;
  Mutex mutex_;
  // Every page that takes space, by number.
  std::map<uint64_t, Page> pages_ GUARDED_BY(mutex_);
  // For each page that changed since the last sync, its earlier contents, oldest first.
  std::map<uint64_t, std::vector<Page>> history_ GUARDED_BY(mutex_);
  std::set<uint64_t> bad_pages_ GUARDED_BY(mutex_);
  uint64_t size_ GUARDED_BY(mutex_) = 0;
  uint64_t synced_size_ GUARDED_BY(mutex_) = 0;
  uint64_t last_write_offset_ GUARDED_BY(mutex_) = 0;
  bool skips_sync_ GUARDED_BY(mutex_) = false;
  uint64_t capacity_ GUARDED_BY(mutex_) = uint64_t{1} << 40;
  std::map<uint64_t, std::map<const Handle*, PinMode>> locks_ GUARDED_BY(mutex_);
};

}  // namespace bigdir::test
