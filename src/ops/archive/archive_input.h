#pragma once

#include <optional>

#include "base/unique_fd.h"
#include "ops/archive/byte_source.h"
#include "ops/bulk/member.h"

namespace bigdir::ops {

// The rest of a regular file, from `start` on.
struct SeekableArchive {
  UniqueFd fd;
  uint64_t start = 0;
};

// Reads a file or a pipe. It polls the sink while it waits, so the sink can cancel the stream.
class ArchiveInput final : public ByteSource {
 public:
  // What is read is added to `count`.
  ArchiveInput(int fd, MemberSink& sink, uint64_t& count);

  bool is_file() const { return start_.has_value(); }
  // The whole input, from its beginning. A pipe is spooled to a temporary file.
  Result<SeekableArchive> make_seekable();
  // Stops buffering a pipe. `make_seekable` must not be called afterwards.
  void read_once() { beginning_.reset(); }
  // Drains a pipe: its writer may still be padding the archive, and would get SIGPIPE.
  Status finish();

 private:
  Result<std::string_view> read_block() override;
  void drop_behind(uint64_t count) const;

  const int fd_;
  MemberSink& sink_;
  uint64_t& count_;
  std::optional<uint64_t> start_;
  uint64_t position_ = 0;
  std::optional<std::string> beginning_;  // What has been read of a pipe.
  std::string buffer_ = std::string(256 * kKiB, '\0');
};

// Copies `beginning` and the rest of `source` to a temporary file.
Result<SeekableArchive> spool(std::string_view beginning, ByteSource& source);

}  // namespace bigdir::ops
