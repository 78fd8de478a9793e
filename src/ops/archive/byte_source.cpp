#include "ops/archive/byte_source.h"

#include <fmt/core.h>

#include "ops/archive/libarchive_util.h"

namespace bigdir::ops {

Result<std::string_view> ByteSource::next() {
  if (peeked_.empty()) return fetch();
  returned_ = std::exchange(peeked_, {});
  return std::string_view(returned_);
}

Result<std::string_view> ByteSource::peek(size_t size) {
  while (peeked_.size() < size && !has_ended_) peeked_ += TRY(fetch());
  return std::string_view(peeked_);
}

Status ByteSource::drain() {
  while (!has_ended_) TRY(fetch());
  return {};
}

Result<std::string_view> ByteSource::fetch() {
  TRY(failure_);
  if (has_ended_) return std::string_view();
  Result<std::string_view> block = read_block();
  if (!block.ok()) failure_ = block.error();
  has_ended_ = block.ok() && block->empty();
  return block;
}

Status SourceReader::open() {
  const auto read = [](archive*, void* source, const void** bytes) -> la_ssize_t {
    const Result<std::string_view> block = static_cast<ByteSource*>(source)->next();
    if (!block.ok()) return ARCHIVE_FATAL;
    *bytes = block->data();
    return static_cast<la_ssize_t>(block->size());
  };
  const int result = archive_read_open(handle_, &source_, nullptr, read, nullptr);
  return result == ARCHIVE_OK ? Status() : error();
}

Status SourceReader::open_entry() {
  TRY(open());
  archive_entry* entry = nullptr;
  return archive_read_next_header(handle_, &entry) == ARCHIVE_OK ? Status() : error();
}

Result<std::string_view> SourceReader::read_block() {
  const void* bytes = nullptr;
  size_t size = 0;
  for (la_int64_t offset = 0; size == 0;) {
    const int result = archive_read_data_block(handle_, &bytes, &size, &offset);
    if (result == ARCHIVE_EOF) return std::string_view();
    if (result != ARCHIVE_OK) return archive_error(handle_);
  }
  return std::string_view(static_cast<const char*>(bytes), size);
}

Error SourceReader::error() const {
  if (!source_.failure().ok()) return source_.failure().error();
  const Error cause = archive_error(handle_);
  if (archive_errno(handle_) == ENOMEM) return {ENOMEM, cause.message()};
  return decode_error(source_, cause.message());
}

Error decode_error(const ByteSource& source, std::string_view cause) {
  return Error(Error::kDamage, fmt::format("the archive is {}: {}",
                                           source.has_ended() ? "truncated" : "damaged", cause));
}

}  // namespace bigdir::ops
