#include "engine/segment/block.h"

#include <fmt/core.h>
#include <zstd.h>

#include <memory>

#include "base/hash.h"
#include "base/lifetime.h"
#include "engine/backend/read_hints.h"
#include "engine/segment/cipher.h"

namespace bigdir {
namespace {

constexpr int kCodecShift = 4;
constexpr int kZstdLevel = 1;
// Without entropy coding, which slows each lookup that misses the cache. So a node gets that only
// if it cannot be halved otherwise, as with names of random digits.
constexpr int kQuickZstdLevel = -1;

static_assert(kMaxBlockOverheadBytes == kMaxBlockHeaderBytes + Cipher::kOverheadBytes);

struct BlockHeader {
  BlockKind kind;
  Codec codec;
  uint64_t payload_bytes;
  Key owner;
};

BlockHeader decode_header(Decoder& in) {
  const uint8_t tag = in.byte();
  return {static_cast<BlockKind>(tag & 0xf), static_cast<Codec>(tag >> kCodecShift), in.number(),
          decode_key(in)};
}

// Without it, whoever sees the storage could look for two blocks of one checksum, and swap them.
uint64_t checksum_mask(std::string_view stored, const Cipher* cipher) {
  return cipher == nullptr ? 0 : cipher->mask_of(stored);
}

bool is_target_of(const Pointer& pointer, std::string_view stored, const Cipher* cipher) {
  return checksum_matches(stored, pointer.checksum ^ checksum_mask(stored, cipher));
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

void append_plain(const Block& block, Codec codec, std::string& out) {
  CHECK(block.payload.size() <= kMaxPayloadBytes);
  if (codec == Codec::kZstd && block.may_compress) {
    ThreadScratch<Compressor> zstd;
    std::string_view packed;
    if (block.kind == BlockKind::kNode) packed = zstd->compress(block.payload, kQuickZstdLevel);
    if (packed.empty() || packed.size() > block.payload.size() / 2)
      packed = zstd->compress(block.payload, kZstdLevel);
    if (!packed.empty()) return append_stored(block, Codec::kZstd, packed, out);
  }
  append_stored(block, Codec::kNone, block.payload, out);
}

}  // namespace

void encode_block(const Block& block, Codec codec, Cipher* cipher, std::string& out) {
  if (cipher == nullptr) return append_plain(block, codec, out);
  const size_t start = out.size();
  out.append(Cipher::kNonceBytes, '\0');
  append_plain(block, codec, out);
  out.append(Cipher::kOverheadBytes - Cipher::kNonceBytes, '\0');
  cipher->seal_in_place(std::span(out).subspan(start));
}

uint64_t block_checksum(std::string_view stored, const Cipher* cipher) {
  return checksum(stored) ^ checksum_mask(stored, cipher);
}

Result<Block> decode_block(const Pointer& pointer, std::string_view stored, BlockKind kind,
                           const Cipher* cipher, std::string& scratch) {
  if (!is_target_of(pointer, stored, cipher)) return damaged_block(pointer, "wrong checksum");
  if (cipher != nullptr && !cipher->open(stored, {}, scratch))
    return damaged_block(pointer, "it fails authentication");
  Decoder in(cipher == nullptr ? stored : scratch);
  const BlockHeader header = decode_header(in);
  Block block{header.kind, header.owner, in.bytes(header.payload_bytes)};
  if (!in.done() || block.kind != kind) return damaged_block(pointer, "bad header");
  if (header.codec == Codec::kNone) return block;
  std::string packed;
  if (cipher != nullptr) block.payload = packed.assign(block.payload);
  if (header.codec != Codec::kZstd || !decompress(block.payload, scratch)) {
    return damaged_block(pointer, "bad compression");
  }
  block.payload = scratch;
  return block;
}

Status check_pointer(const Backend& backend, const Pointer& pointer) {
  if (pointer.null() || pointer.length > kMaxBlockOverheadBytes + kMaxPayloadBytes ||
      pointer.end() > backend.segment_bytes() || pointer.segment.serial == 0) {
    return damaged("pointer");
  }
  return {};
}

namespace {

Status read_afresh(Backend& backend, const Pointer& pointer, std::span<char> into) {
  const FreshReads fresh;
  return backend.read(pointer.segment, pointer.offset, into);
}

Result<Block> read_first_copy(Backend& backend, const Pointer& pointer, BlockKind kind,
                              std::string& buffer) {
  TRY(check_pointer(backend, pointer));
  buffer.resize(pointer.length);
  TRY(backend.read(pointer.segment, pointer.offset, buffer));
  std::string scratch;
  const Cipher* cipher = backend.cipher();
  Result<Block> decoded = decode_block(pointer, buffer, kind, cipher, scratch);
  if (!decoded.ok()) {
    // The damage may be in a cache or a reply, and not in what is stored.
    TRY(read_afresh(backend, pointer, buffer));
    decoded = decode_block(pointer, buffer, kind, cipher, scratch);
    if (!decoded.ok()) TRY(backend.read(pointer.segment, 0, {}));  // It may have been freed.
  }
  Block block = TRY(std::move(decoded));
  if (cipher != nullptr || block.payload.data() == scratch.data()) {
    buffer = std::move(scratch);
    block.payload = std::string_view(buffer).substr(buffer.size() - block.payload.size());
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
  TRY(backend.read(pointer.segment, pointer.offset, stored));
  if (is_target_of(pointer, stored, backend.cipher())) return stored;
  TRY(read_afresh(backend, pointer, stored));
  if (is_target_of(pointer, stored, backend.cipher())) return stored;
  TRY(backend.read(pointer.segment, 0, {}));  // It may have been freed.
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

std::optional<ScannedBlock> block_at(std::string_view segment, uint64_t offset,
                                     const Cipher* cipher) {
  const std::string_view rest = segment.substr(offset);
  std::array<char, kMaxBlockHeaderBytes> decrypted;
  const std::string_view start = cipher == nullptr ? rest : cipher->peek(rest, decrypted);
  Decoder in(start);
  const BlockHeader block = decode_header(in);
  if (!in.ok() || block.kind < BlockKind::kPage || block.kind > BlockKind::kLog ||
      block.codec > Codec::kZstd || block.payload_bytes > kMaxPayloadBytes ||
      (block.kind == BlockKind::kLog && block.owner.id != 0)) {
    return std::nullopt;
  }
  const uint64_t length = start.size() - in.remaining() + block.payload_bytes +
                          (cipher == nullptr ? 0 : Cipher::kOverheadBytes);
  if (length > rest.size()) return std::nullopt;
  return ScannedBlock{block.kind,
                      block.owner,
                      static_cast<uint32_t>(block.payload_bytes),
                      static_cast<uint32_t>(offset),
                      static_cast<uint32_t>(length),
                      segment};
}

}  // namespace bigdir
