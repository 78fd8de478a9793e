#include "engine/backend/file/host_reader.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/uio.h>

#include <thread>

#include "base/blocking.h"

namespace bigdir {
namespace {

void ask_for(int fd, uint64_t begin, uint64_t end) {
  // The host grants only so much to one request.
  constexpr uint64_t kRequestBytes = 128 * kKiB;
  for (uint64_t at = begin; at < end; at += kRequestBytes)
    ::posix_fadvise(fd, static_cast<off_t>(at), kRequestBytes, POSIX_FADV_WILLNEED);
}

// Fetches the region, starting at `from` and wrapping around. Even submitting that is slow, so a
// short-lived thread does it. None stays, because a process may fork with a volume open for
// reading.
void fetch_region(const HostReader::File& file, uint64_t from, int policy) {
  auto fetch = [=] {
    const sched_param no_priority{};
    ::sched_setscheduler(0, policy, &no_priority);
    const uint64_t start = from - from % kHostRegionBytes;
    ask_for(file->get(), from, start + kHostRegionBytes);
    ask_for(file->get(), start, from);
  };
  try {
    std::thread(std::move(fetch)).detach();
  } catch (const std::system_error&) {
    return;  // It was only a guess.
  }
}

Result<size_t> read_rest(int fd, uint64_t offset, std::span<char> into, size_t done) {
  while (done < into.size()) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        ::pread(fd, &into[done], into.size() - done, static_cast<off_t>(offset + done)));
    if (count < 0) return Error::from_errno("read");
    if (count == 0) break;
    done += count;
  }
  return done;
}

}  // namespace

Result<size_t> HostReader::read(const File& file, uint64_t offset, std::span<char> into,
                                uint64_t number) {
  if (is_on_share_) fetch_from_share(file, offset, into.size());
  const std::optional<size_t> cached = read_cached(file->get(), offset, into);
  if (cached == into.size()) return into.size();
  const BlockingScope blocking;
  // More than any segment, in a number of regions that is odd.
  constexpr uint64_t kFileSpacing = 35 * kHostRegionBytes;
  // The host reads ahead of long reads by itself, and there is nothing past the end.
  if (!is_on_share_ && reads_without_waiting_ && cached != 0 && into.size() < kLongBytes &&
      read_around_.missed(number * kFileSpacing + offset)) {
    // Read-ahead must not take the processor from the callers that it is meant to help.
    fetch_region(file, offset - offset % kHostRegionBytes, SCHED_IDLE);
  }
  return read_rest(file->get(), offset, into, cached.value_or(0));
}

// Many shares cannot say what they have in memory, but asking for that again costs little.
void HostReader::fetch_from_share(const File& file, uint64_t offset, uint64_t length) {
  using Extent = ShareReadAround::Extent;
  constexpr uint64_t kPieceBytes = ShareReadAround::kPieceBytes;
  const Extent extent = share_read_around_.around(offset, length);
  if (extent == Extent::kNothing) return;
  const BlockingScope blocking;
  const uint64_t piece = offset - offset % kPieceBytes;
  ask_for(file->get(), piece, std::max(piece + kPieceBytes, offset + length));
  if (extent == Extent::kRegion) fetch_region(file, piece, SCHED_BATCH);
}

// As much as the host has in memory. Most reads end here, without blocking.
std::optional<size_t> HostReader::read_cached(int fd, uint64_t offset, std::span<char> into) {
  if (!reads_without_waiting_.load(std::memory_order_relaxed)) return std::nullopt;
  const iovec buffer{into.data(), into.size()};
  const ssize_t count = ::preadv2(fd, &buffer, 1, static_cast<off_t>(offset), RWF_NOWAIT);
  if (count < 0 && errno == EOPNOTSUPP) reads_without_waiting_ = false;
  return count < 0 ? std::nullopt : std::optional<size_t>(count);
}

}  // namespace bigdir
