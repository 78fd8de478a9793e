#include "engine/backend/cache/disk_cache.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cstring>

#include "base/blocking.h"
#include "base/hash.h"
#include "base/lifetime.h"
#include "base/log.h"

namespace bigdir {
namespace {

constexpr uint64_t kCachedSectorBytes = kSectorBytes + sizeof(uint64_t);
// Only opening a file counts as a use of it.
constexpr Duration kLongestOpen = std::chrono::minutes(1);
constexpr Duration kPauseOfAdding = std::chrono::seconds(10);

struct CachedSectors {
  std::string bytes;
};

std::string file_name(DiskCache::Key key) {
  return fmt::format("{:016x}-{:x}", key.volume, key.serial);
}

uint64_t place_in_file(uint64_t offset) { return offset / kSectorBytes * kCachedSectorBytes; }

// It covers the place too, so that no sector passes for another.
uint64_t sector_checksum(DiskCache::Key key, uint64_t offset, std::string_view sector) {
  return keyed_hash(sector, key.volume + key.serial * kMaxSegmentBytes + offset);
}

}  // namespace

void copy_overlap(std::string_view bytes, uint64_t bytes_offset, std::span<char> into,
                  uint64_t offset) {
  const uint64_t begin = std::max(bytes_offset, offset);
  bytes.copy(&into[begin - offset], offset + into.size() - begin, begin - bytes_offset);
}

Status DiskCache::open() {
  const Status opened = directory_.open();
  if (opened.ok() || is_lack_of_space(opened.code())) return {};
  // Its own code would be taken for a fact about the volume.
  return Error(EINVAL, opened.error().within("the cache " + directory_.path()).message());
}

DiskCache::Range DiskCache::read(Key key, uint64_t offset, std::span<char> into) {
  const Range all = Range::around(offset, into.size());
  const Result<File> file = file_of(key, /*creates=*/false);
  if (!file.ok()) return all;
  ThreadScratch<CachedSectors> buffer;
  const uint64_t length = place_in_file(all.end - all.begin);
  if (buffer->bytes.size() < length) buffer->bytes.resize(length);
  const Result<size_t> count = reader_.read(*file, place_in_file(all.begin),
                                            std::span(buffer->bytes).first(length), key.serial);
  const std::string_view found(buffer->bytes.data(), count.ok() ? *count : 0);

  Range missing;
  for (uint64_t at = all.begin, place = 0; at < all.end;
       at += kSectorBytes, place += kCachedSectorBytes) {
    if (place + kCachedSectorBytes <= found.size()) {
      const std::string_view sector = found.substr(place, kSectorBytes);
      uint64_t sum = 0;
      std::memcpy(&sum, &found[place + kSectorBytes], sizeof sum);
      if (sum == sector_checksum(key, at, sector)) {
        copy_overlap(sector, at, into, offset);
        continue;
      }
    }
    missing = {missing.end == 0 ? at : missing.begin, at + kSectorBytes};
  }
  return missing;
}

void DiskCache::add(Key key, uint64_t offset, std::string_view sectors) {
  const Duration now = Environment::system().uptime();
  if (now < paused_until_.load()) return;
  std::string records(place_in_file(sectors.size()), '\0');
  for (uint64_t at = 0; at < sectors.size(); at += kSectorBytes) {
    const std::string_view sector = sectors.substr(at, kSectorBytes);
    const uint64_t sum = sector_checksum(key, offset + at, sector);
    sector.copy(&records[place_in_file(at)], kSectorBytes);
    std::memcpy(&records[place_in_file(at) + kSectorBytes], &sum, sizeof sum);
  }
  const BlockingScope blocking;
  Status stored = store(key, offset, records);
  if (stored.code() == EFBIG) return;  // The next may be smaller.
  if (is_lack_of_space(stored.code()) && directory_.shrink()) stored = store(key, offset, records);
  if (stored.ok() || paused_until_.exchange(now + kPauseOfAdding) != Duration::zero()) return;
  log_line(stored.error().within("cannot add to the cache " + directory_.path()).message());
}

Status DiskCache::store(Key key, uint64_t offset, std::string_view records) {
  TRY(directory_.make_room(round_up(records.size(), kSectorBytes)));
  File file = TRY(file_of(key, /*creates=*/true));
  if (struct stat status{}; ::fstat(file->get(), &status) != 0 || status.st_nlink == 0) {
    close_file(key);
    file = TRY(file_of(key, /*creates=*/true));
  }
  const ssize_t count = TEMP_FAILURE_RETRY(::pwrite(file->get(), records.data(), records.size(),
                                                    static_cast<off_t>(place_in_file(offset))));
  if (count < 0) return Error(errno);
  return std::cmp_less(count, records.size()) ? Error(ENOSPC) : Status();
}

void DiskCache::remove(Key key) {
  const BlockingScope blocking;
  directory_.remove_file(file_name(key));
  close_file(key);
}

Result<DiskCache::File> DiskCache::file_of(Key key, bool creates) {
  const Duration now = Environment::system().uptime();
  {
    const Lock lock(mutex_);
    const OpenFile& open = open_files_[key.serial % open_files_.size()];
    if (open.file && open.key == key && now - open.opened < kLongestOpen) return open.file;
  }
  const File file = std::make_shared<UniqueFd>(TRY(directory_.open_file(file_name(key), creates)));
  OpenFile other{key, file, now};  // The one that it replaces is closed without the lock.
  const Lock lock(mutex_);
  std::swap(open_files_[key.serial % open_files_.size()], other);
  return file;
}

void DiskCache::close_file(Key key) {
  OpenFile closed;
  const Lock lock(mutex_);
  std::swap(open_files_[key.serial % open_files_.size()], closed);
}

}  // namespace bigdir
