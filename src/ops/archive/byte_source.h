#pragma once

#include <archive.h>

#include <string>
#include <string_view>

#include "base/result.h"

namespace bigdir::ops {

// A stream that is read once, in blocks. Each block is valid until the next call. The end of the
// stream and any error are sticky.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Empty at the end.
  Result<std::string_view> next();
  // At least `size` bytes if that many are left. They are not consumed.
  Result<std::string_view> peek(size_t size);
  Status drain();

  const Status& failure() const { return failure_; }
  bool has_peeked() const { return !peeked_.empty(); }
  bool has_ended() const { return has_ended_; }

 private:
  virtual Result<std::string_view> read_block() = 0;
  Result<std::string_view> fetch();

  std::string peeked_;
  std::string returned_;
  Status failure_;
  bool has_ended_ = false;
};

// One of libarchive's readers, on a source that outlives it.
class SourceReader {
 public:
  explicit SourceReader(ByteSource& source) : source_(source) {}
  ~SourceReader() { archive_read_free(handle_); }
  SourceReader(const SourceReader&) = delete;
  SourceReader& operator=(const SourceReader&) = delete;

  archive* handle() const { return handle_; }
  // Call after enabling formats and filters on the handle.
  Status open();
  // The same, for a source with a single entry, whose header it reads.
  Status open_entry();
  // The entry's next block, or an empty one at its end. An error is libarchive's own.
  Result<std::string_view> read_block();
  // After a call has failed: the source's error, or else what is wrong with its bytes.
  Error error() const;

 private:
  ByteSource& source_;
  archive* const handle_ = archive_read_new();
};

// A decoder's error, as truncation or corruption of `source`.
Error decode_error(const ByteSource& source, std::string_view cause);

}  // namespace bigdir::ops
