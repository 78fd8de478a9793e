#include "ops/archive/archive_input.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <cstdlib>

#include "ops/archive/host_io.h"

namespace bigdir::ops {

ArchiveInput::ArchiveInput(int fd, MemberSink& sink, uint64_t& count)
    : fd_(fd), sink_(sink), count_(count) {
  struct stat status{};
  if (::fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
    start_ = position_ = ::lseek(fd, 0, SEEK_CUR);
  } else {
    beginning_.emplace();
  }
}

Result<SeekableArchive> ArchiveInput::make_seekable() {
  if (!is_file()) {
    const std::string beginning = *std::exchange(beginning_, std::nullopt);
    if (has_peeked()) TRY(next());
    return spool(beginning, *this);
  }
  UniqueFd copy(::fcntl(fd_, F_DUPFD_CLOEXEC, 0));
  if (!copy.valid()) return Error(errno);
  count_ -= position_ - *start_;
  return SeekableArchive{std::move(copy), *start_};
}

Status ArchiveInput::finish() { return ::lseek(fd_, 0, SEEK_CUR) >= 0 ? Status() : drain(); }

Result<std::string_view> ArchiveInput::read_block() {
  while (true) {
    TRY(sink_.poll());
    pollfd readable{.fd = fd_, .events = POLLIN};
    if (::poll(&readable, 1, kInterruptPollGap.count()) <= 0) continue;
    const ssize_t count = ::read(fd_, buffer_.data(), buffer_.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count < 0) return Error(errno);
    drop_behind(count);
    position_ += count;
    count_ += count;
    if (beginning_) beginning_->append(buffer_, 0, count);
    return std::string_view(buffer_.data(), count);
  }
}

// Drops a large archive's pages from the page cache once read, so that they evict nothing else.
void ArchiveInput::drop_behind(uint64_t count) const {
  constexpr uint64_t kChunkBytes = 32 * kMiB;
  constexpr uint64_t kKeptChunks = 4;
  const uint64_t chunk = position_ / kChunkBytes;
  if (chunk < kKeptChunks || (position_ + count) / kChunkBytes == chunk) return;
  ::posix_fadvise(fd_, static_cast<off_t>(chunk * kChunkBytes), kChunkBytes, POSIX_FADV_DONTNEED);
}

Result<SeekableArchive> spool(std::string_view beginning, ByteSource& source) {
  // /tmp is often a tmpfs.
  const char* chosen = ::secure_getenv("TMPDIR");
  const std::string directory = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
  const std::string what = fmt::format("cannot keep a copy in {} (TMPDIR) to check it", directory);
  std::string name = directory + "/bigdir-XXXXXX";
  UniqueFd file(::mkostemp(name.data(), O_CLOEXEC));
  if (!file.valid()) return Error::from_errno(what);
  ::unlink(name.c_str());

  std::string_view block = beginning;
  do {
    const Status written = write_all(file.get(), block);
    if (!written.ok()) return written.error().within(what);
    block = TRY(source.next());
  } while (!block.empty());
  return SeekableArchive{std::move(file)};
}

}  // namespace bigdir::ops
