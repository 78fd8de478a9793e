#pragma once

#include <array>
#include <atomic>
#include <span>

#include "base/environment.h"
#include "engine/backend/backend.h"
#include "engine/backend/cache/cache_directory.h"
#include "engine/backend/file/host_reader.h"

namespace bigdir {

// Sectors of segments, kept on a local disk for all the processes of one user. Any thread may call,
// and nothing but `open` fails.
//
// A segment is a sparse file, in which each sector is followed by its checksum. So one read finds
// and verifies any range, and a sector that is missing, torn or damaged needs no record, lock or
// sync: it is a miss.
class DiskCache {
 public:
  struct Key {
    uint64_t volume = 0;
    uint64_t serial = 0;

    friend bool operator==(const Key&, const Key&) = default;
  };
  // Of whole sectors.
  struct Range {
    static Range around(uint64_t offset, uint64_t length) {
      return {offset - offset % kSectorBytes, round_up(offset + length, kSectorBytes)};
    }

    uint64_t begin = 0;
    uint64_t end = 0;
  };

  DiskCache(std::string parent, std::optional<uint64_t> limit_bytes)
      : directory_(std::move(parent), limit_bytes) {}

  // The first call. It fails for a directory that cannot be used, but not for a full disk.
  Status open();

  // Fills as much of `into` as it has, and returns a range that covers the rest.
  Range read(Key key, uint64_t offset, std::span<char> into);
  void add(Key key, uint64_t offset, std::string_view sectors);
  void remove(Key key);

 private:
  using File = std::shared_ptr<const UniqueFd>;
  struct OpenFile {
    Key key;
    File file;
    Duration opened{};
  };

  Result<File> file_of(Key key, bool creates);
  void close_file(Key key);
  Status store(Key key, uint64_t offset, std::string_view records);

  CacheDirectory directory_;
  HostReader reader_;
  std::atomic<Duration> paused_until_{};  // After a failure to add.
  Mutex mutex_;
  std::array<OpenFile, 64> open_files_ GUARDED_BY(mutex_);  // Direct-mapped, by serial.
};

// Copies to `into`, which starts at `offset`, the part that it shares with `bytes`.
void copy_overlap(std::string_view bytes, uint64_t bytes_offset, std::span<char> into,
                  uint64_t offset);

}  // namespace bigdir
