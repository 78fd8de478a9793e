#pragma once

#include <zstd.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"

namespace bigdir::ops {

// Writes an archive's bytes to a descriptor, in whole blocks.
class ArchiveOutput {
 public:
  explicit ArchiveOutput(int fd) : fd_(fd) {}

  // With a checksum, which libarchive's zstd filter has no option for.
  Status compress_with_zstd();

  Status write(std::string_view bytes);
  uint64_t size() const { return flushed_ + block_.size(); }
  // Patches earlier bytes. Only for uncompressed output to a regular file.
  Status overwrite(uint64_t offset, std::string_view bytes);
  Status finish() { return flush(ZSTD_e_end); }

 private:
  Status flush(ZSTD_EndDirective directive);

  const int fd_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> zstd_{nullptr, ZSTD_freeCCtx};
  uint64_t flushed_ = 0;
  std::string block_;
  std::string compressed_;
};

}  // namespace bigdir::ops
