#include "ops/archive/archive_output.h"

#include <unistd.h>

#include <algorithm>

#include "base/units.h"
#include "ops/archive/host_io.h"

namespace bigdir::ops {

Status ArchiveOutput::compress_with_zstd() {
  zstd_.reset(ZSTD_createCCtx());
  if (zstd_ == nullptr) return Error(ENOMEM);
  ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_checksumFlag, 1);
  compressed_.resize(ZSTD_CStreamOutSize());
  return {};
}

Status ArchiveOutput::write(std::string_view bytes) {
  constexpr size_t kBlockBytes = 256 * kKiB;
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, kBlockBytes - block_.size());
    block_ += part;
    bytes.remove_prefix(part.size());
    if (block_.size() == kBlockBytes) TRY(flush(ZSTD_e_continue));
  }
  return {};
}

Status ArchiveOutput::overwrite(uint64_t offset, std::string_view bytes) {
  while (offset < flushed_ && !bytes.empty()) {
    const size_t size = std::min<uint64_t>(bytes.size(), flushed_ - offset);
    const ssize_t count =
        TEMP_FAILURE_RETRY(::pwrite(fd_, bytes.data(), size, static_cast<off_t>(offset)));
    if (count < 0) return Error(errno);
    bytes.remove_prefix(count);
    offset += count;
  }
  if (!bytes.empty()) block_.replace(offset - flushed_, bytes.size(), bytes);
  return {};
}

Status ArchiveOutput::flush(ZSTD_EndDirective directive) {
  if (zstd_ == nullptr) TRY(write_all(fd_, block_));
  ZSTD_inBuffer in{block_.data(), block_.size(), 0};
  for (bool has_more = zstd_ != nullptr; has_more;) {
    ZSTD_outBuffer out{compressed_.data(), compressed_.size(), 0};
    const size_t left = ZSTD_compressStream2(zstd_.get(), &out, &in, directive);
    if (ZSTD_isError(left) != 0) return Error(EIO, ZSTD_getErrorName(left));
    TRY(write_all(fd_, {compressed_.data(), out.pos}));
    has_more = directive == ZSTD_e_end ? left > 0 : in.pos < in.size;
  }
  flushed_ += block_.size();
  block_.clear();
  return {};
}

}  // namespace bigdir::ops
