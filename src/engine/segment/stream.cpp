#include "engine/segment/stream.h"

namespace bigdir {
namespace {

// Large enough to write efficiently, and small enough to stay in the processor's cache.
constexpr uint64_t kBufferBytes = 256 * kKiB;

}  // namespace

Stream::Stream(Backend& backend, SlotPool& slots, Codec codec)
    : backend_(backend), slots_(slots), codec_(codec), cipher_(backend.cipher()) {}

Result<Pointer> Stream::append(const Block& block) {
  // Small files and nodes are likely to be read soon. The log is not, nor is the middle of a file
  // that is written sequentially, which the kernel's cache has anyway.
  const bool continues_file =
      block.kind == BlockKind::kPage && block.owner == last_owner_.at(last_owner_.offset + 1);
  last_owner_ = block.owner;
  const size_t start = buffer_.size();
  encode(block, buffer_);
  return place(start, !continues_file && block.kind != BlockKind::kLog);
}

Result<Pointer> Stream::append_stored(std::string_view stored, bool is_wanted) {
  buffer_.append(stored);
  return place(buffer_.size() - stored.size(), is_wanted);
}

Result<Pointer> Stream::place(size_t start, bool is_wanted) {
  if (buffer_.size() - start > backend_.segment_bytes())
    return damaged("record: it is larger than a segment");
  if (!segment_ || written_ + buffer_.size() > backend_.segment_bytes()) {
    const std::string stored = buffer_.substr(start);
    buffer_.resize(start);
    TRY(seal());
    segment_ = slots_.take();
    buffer_.append(stored);
    start = 0;
  }
  if (is_wanted) ++wanted_blocks_;

  const std::string_view stored = std::string_view(buffer_).substr(start);
  const Pointer pointer{*segment_, static_cast<uint32_t>(written_ + start),
                        static_cast<uint32_t>(stored.size()), block_checksum(stored, cipher_)};
  if (written_segments_.empty() || written_segments_.back().segment != pointer.segment)
    written_segments_.push_back({pointer.segment});
  written_segments_.back().length = pointer.end();

  // Aligned writes let the host use large pages.
  const uint64_t to_boundary = kBufferBytes - written_ % kBufferBytes;
  if (buffer_.size() >= to_boundary) TRY(write(to_boundary));
  return pointer;
}

Status Stream::flush() { return backend_.traits().appends ? pad_and_write() : seal(); }

Status Stream::seal() {
  if (!segment_) return {};
  TRY(pad_and_write());
  slots_.consume(backend_.segment_bytes() - std::exchange(written_, 0));
  return backend_.seal(*std::exchange(segment_, std::nullopt));
}

Status Stream::pad_and_write() {
  if (buffer_.empty()) return {};
  buffer_.resize(round_up(buffer_.size(), kSectorBytes));
  return write(buffer_.size());
}

Status Stream::write(uint64_t bytes) {
  TRY(backend_.write(*segment_, written_, std::string_view(buffer_).substr(0, bytes)));
  if (std::exchange(wanted_blocks_, 0) == 0 && bytes > kBufferBytes / 2) {
    backend_.expect_no_reads(*segment_, written_, bytes);
  }
  buffer_.erase(0, bytes);
  written_ += bytes;
  slots_.consume(bytes);
  return {};
}

Result<Pointer> Mirror::append(const Block& block) const {
  if (twins == nullptr) return first.append(block);
  std::string stored;
  first.encode(block, stored);
  Pointer pointer = TRY(first.append_stored(stored, block.kind != BlockKind::kLog));
  const Pointer twin = TRY(twins->append_stored(stored));
  pointer.twin = {twin.segment.slot, twin.offset, twin.segment.serial};
  return pointer;
}

Status Mirror::flush() const {
  TRY(first.flush());
  return twins == nullptr ? Status() : twins->flush();
}

Status Mirror::seal() const {
  TRY(first.seal());
  return twins == nullptr ? Status() : twins->seal();
}

}  // namespace bigdir
