#pragma once

#include <zip.h>

#include <memory>

#include "ops/archive/archive_input.h"

namespace bigdir::ops {

// A zip that libzip has open. libarchive would normalise its names, and hides each member's host
// system, which decides how to read its name and mode.
class ZipFile {
 public:
  // Both must outlive this. Each read polls the sink, which can cancel the stream.
  ZipFile(const SeekableArchive& file, MemberSink& sink)
      : file_(file), sink_(sink), start_(file.start) {}
  ~ZipFile();
  ZipFile(const ZipFile&) = delete;
  ZipFile& operator=(const ZipFile&) = delete;

  // False if it has no end-of-central-directory record.
  Result<bool> open();
  zip_t* handle() const { return handle_; }
  // An I/O error or a cancellation, as opposed to bad contents.
  const Status& failure() const { return failure_; }

  // The contents of a member. The last read fails if its checksum is wrong.
  Result<std::unique_ptr<ByteSource>> contents(const zip_stat_t& member);

 private:
  Result<bool> try_open();
  Result<uint64_t> unrecorded_prefix_bytes();
  zip_int64_t source_callback(void* data, zip_uint64_t size, zip_source_cmd_t command);
  Result<size_t> read(std::span<char> into);

  const SeekableArchive& file_;
  MemberSink& sink_;
  zip_t* handle_ = nullptr;
  zip_error_t error_{};
  Status failure_;
  uint64_t start_;
  uint64_t end_ = 0;
  uint64_t position_ = 0;  // From `start_`.
  std::string buffer_ = std::string(128 * kKiB, '\0');
};

}  // namespace bigdir::ops
