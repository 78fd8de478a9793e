#include "engine/segment/block.h"

#include <fmt/core.h>
#include <zstd.h>

#include <memory>

#include "base/hash.h"
#include "base/lifetime.h"

namespace bigdir {
namespace {

constexpr int kCodecShift = 4;
constexpr int kZstdLevel = 1;
// Without entropy coding, which would make a lookup that misses the cache several times as slow.
constexpr int kZstdLevelOfNodes = -1;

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

struct Compressor {
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::string buffer = std::string(kMaxPayloadBytes, '\0');

  // Empty unless it saves an eighth. Valid until the next call.
  std::string_view compress(std::string_view bytes, int level) {
    const size_t size =
        ZSTD_compressCCtx(context.get(), buffer.data(), bytes.size() - bytes.size() / 8,
                          bytes.data(), bytes.size(), level);
    return {buffer.data(), ZSTD_isError(size) != 0 ? 0 : size};
  }
};

struct Decompressor {
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

void append_stored(const Block& block, Codec codec, std::string_view payload, std::string& out) {
  Encoder<kMaxBlockHeaderBytes> header;
  header.byte(raw(block.kind) | raw(codec) << kCodecShift);
  header.number(payload.size());
  encode(header, block.owner);
  out.append(header.view()).append(payload);
}

bool decompress(std::string_view bytes, std::string& into) {
  ThreadScratch<Decompressor> zstd;
  const uint64_t size = ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  if (size > kMaxPayloadBytes) return false;
  into.resize(size);
  return ZSTD_decompressDCtx(zstd->context.get(), into.data(), size, bytes.data(), bytes.size()) ==
         size;
}

Error damaged_block(const Pointer& pointer, std::string_view why) {
  return damaged(fmt::format("block in segment {} (slot {}) at offset {}: {}",
                             pointer.segment.serial, pointer.segment.slot, pointer.offset, why));
}

}  // namespace

void encode_block(const Block& block, Codec codec, std::string& out) {
  CHECK(block.payload.size() <= kMaxPayloadBytes);
  if (codec == Codec::kZstd && block.may_compress) {
    ThreadScratch<Compressor> zstd;
    const std::string_view packed = zstd->compress(
        block.payload, block.kind == BlockKind::kNode ? kZstdLevelOfNodes : kZstdLevel);
    if (!packed.empty()) return append_stored(block, Codec::kZstd, packed, out);
  }
  append_stored(block, Codec::kNone, block.payload, out);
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

namespace {

Result<Block> read_first_copy(Backend& backend, const Pointer& pointer, BlockKind kind,
                              std::string& buffer) {
  TRY(check_pointer(backend, pointer));
  buffer.resize(pointer.length);
  TRY(backend.read(pointer.segment, pointer.offset, buffer));
  std::string scratch;
  Result<Block> decoded = decode_block(pointer, buffer, kind, scratch);
  if (!decoded.ok()) {
    // The damage may be in a cache or a reply, and not in what is stored.
    backend.evict(pointer.segment, pointer.offset, pointer.length);
    TRY(backend.read(pointer.segment, pointer.offset, buffer));
    decoded = decode_block(pointer, buffer, kind, scratch);
  }
  Block block = TRY(std::move(decoded));
  if (block.payload.data() == scratch.data()) {
    buffer = std::move(scratch);
    block.payload = buffer;
  }
  return block;
}

}  // namespace

Result<Block> read_block(Backend& backend, const Pointer& pointer, BlockKind kind,
                         std::string& buffer) {
  Result<Block> first = read_first_copy(backend, pointer, kind, buffer);
  if (!first.is(Error::kDamage) || !pointer.has_twin()) return first;
  Result<Block> second = read_first_copy(backend, pointer.second_copy(), kind, buffer);
  if (second.ok()) second->is_from_twin = true;
  return second.is(Error::kDamage) ? first : second;
}

Result<std::string> read_stored(Backend& backend, const Pointer& pointer) {
  TRY(check_pointer(backend, pointer));
  std::string stored(pointer.length, '\0');
  for (int attempt = 0; attempt < 2; ++attempt) {
    TRY(backend.read(pointer.segment, pointer.offset, stored));
    if (checksum_matches(stored, pointer.checksum)) return stored;
    backend.evict(pointer.segment, pointer.offset, pointer.length);
  }
  return damaged_block(pointer, "wrong checksum");
}

Result<int> count_good_copies(Backend& backend, const Pointer& pointer) {
  int good = 0;
  for (const Pointer& copy : Copies(pointer)) {
    const Result<std::string> stored = read_stored(backend, copy);
    if (!stored.ok() && !stored.is(Error::kDamage)) return stored.error();
    good += stored.ok() ? 1 : 0;
  }
  return good;
}

std::optional<ScannedBlock> block_at(std::string_view segment, uint64_t offset) {
  Decoder in(segment.substr(offset));
  const auto [block, codec] = decode_stored(in);
  if (!in.ok() || block.kind < BlockKind::kPage || block.kind > BlockKind::kLog ||
      codec > Codec::kZstd || block.payload.size() > kMaxPayloadBytes ||
      (block.kind == BlockKind::kLog && block.owner.id != 0)) {
    return std::nullopt;
  }
  const auto length = static_cast<uint32_t>(segment.size() - in.remaining() - offset);
  return ScannedBlock{block.kind,
                      block.owner,
                      static_cast<uint32_t>(block.payload.size()),
                      static_cast<uint32_t>(offset),
                      length,
                      segment};
}

}  // namespace bigdir
