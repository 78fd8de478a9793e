#include "ops/archive/byte_source.h"

#include <fmt/core.h>

#include "ops/archive/archive_parts.h"

namespace bigdir::ops {

Result<std::string_view> ByteSource::next() {
  if (peeked_.empty()) return fetch();
  handed_out_ = std::exchange(peeked_, {});
  return std::string_view(handed_out_);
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

Error SourceReader::error() const {
  if (!source_.failure().ok()) return source_.failure().error();
  const Error complaint = archive_error(handle_);
  if (archive_errno(handle_) == ENOMEM) return {ENOMEM, complaint.message()};
  return bad_bytes(source_, complaint.message());
}

Error bad_bytes(const ByteSource& source, std::string_view complaint) {
  return Error(Error::kDamage,
               fmt::format("the archive is {}: {}", source.has_ended() ? "truncated" : "damaged",
                           complaint));
}

}  // namespace bigdir::ops
