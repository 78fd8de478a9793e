#include "segment/block.h"

#include <fmt/core.h>
#include <zstd.h>

#include <memory>

#include "base/hash.h"

namespace bigdir {
namespace {

constexpr int kCodecShift = 4;
constexpr int kZstdLevel = 1;

struct StoredBlock {
  Block block;
  Codec codec;
};

StoredBlock decode_stored(Decoder& in) {
  const uint8_t tag = in.byte();
  const uint64_t size = in.number();
  const Key owner = decode_key(in);
  return {{static_cast<BlockKind>(tag & 0xf), owner, in.bytes(size)},
          static_cast<Codec>(tag >> kCodecShift)};
}

// Empty unless it saves an eighth. Valid until this thread's next call.
std::string_view compressed(std::string_view bytes) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  thread_local std::string buffer(kMaxPayloadBytes, '\0');
  const size_t size =
      ZSTD_compressCCtx(context.get(), buffer.data(), bytes.size() - bytes.size() / 8, bytes.data(),
                        bytes.size(), kZstdLevel);
  return {buffer.data(), ZSTD_isError(size) != 0 ? 0 : size};
}

bool decompress(std::string_view bytes, std::string& into) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  const uint64_t size = ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  if (size > kMaxPayloadBytes) return false;
  into.resize(size);
  return ZSTD_decompressDCtx(context.get(), into.data(), size, bytes.data(), bytes.size()) == size;
}

Error damaged_block(const Pointer& pointer, std::string_view why) {
  return damaged(fmt::format("block in segment {} (slot {}) at offset {}: {}",
                             pointer.segment.serial, pointer.segment.slot, pointer.offset, why));
}

}  // namespace

void encode_block(const Block& block, Codec codec, std::string& out) {
  CHECK(block.payload.size() <= kMaxPayloadBytes);
  std::string_view payload = codec == Codec::kZstd ? compressed(block.payload) : "";
  if (payload.empty()) {
    codec = Codec::kNone;
    payload = block.payload;
  }
  Encoder<kMaxBlockHeaderBytes> header;
  header.byte(raw(block.kind) | raw(codec) << kCodecShift);
  header.number(payload.size());
  encode(header, block.owner);
  out.append(header.view()).append(payload);
}

Result<Block> decode_block(const Pointer& pointer, std::string_view stored, BlockKind kind,
                           std::string& scratch) {
  if (!checksum_matches(stored, pointer.checksum)) return damaged_block(pointer, "wrong checksum");
  Decoder in(stored);
  auto [block, codec] = decode_stored(in);
  if (!in.done() || block.kind != kind) return damaged_block(pointer, "bad header");
  if (codec == Codec::kNone) return block;
  if (codec != Codec::kZstd || !decompress(block.payload, scratch)) {
    return damaged_block(pointer, "bad compression");
  }
  block.payload = scratch;
  return block;
}

Status check_pointer(const Backend& backend, const Pointer& pointer) {
  if (pointer.null() || pointer.length > kMaxBlockHeaderBytes + kMaxPayloadBytes ||
      pointer.end() > backend.segment_bytes() || pointer.segment.serial == 0) {
    return damaged("pointer");
  }
  return {};
}

Result<Block> read_block(Backend& backend, const Pointer& pointer, BlockKind kind,
                         std::string& buffer) {
  TRY(check_pointer(backend, pointer));
  buffer.resize(pointer.length);
  TRY(backend.read(pointer.segment, pointer.offset, buffer));
  std::string scratch;
  Block block = TRY(decode_block(pointer, buffer, kind, scratch));
  if (block.payload.data() == scratch.data()) {
    buffer = std::move(scratch);
    block.payload = buffer;
  }
  return block;
}

Status for_each_block(std::string_view segment, absl::FunctionRef<Status(const Candidate&)> visit) {
  for (uint64_t offset = 0; offset < segment.size();) {
    Decoder in(segment.substr(offset));
    const Block block = decode_stored(in).block;
    if (segment[offset] == 0 || !in.ok()) {
      offset = round_up(offset + 1, kSectorBytes);
      continue;
    }
    TRY(visit({block.kind, block.owner, offset}));
    offset = segment.size() - in.remaining();
  }
  return {};
}

}  // namespace bigdir
