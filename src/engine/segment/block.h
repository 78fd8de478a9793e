#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/segment/key.h"
#include "engine/segment/pointer.h"

namespace bigdir {

// Zero is padding.
enum class BlockKind : uint8_t { kPage = 1, kNode = 2, kUsageNode = 3, kLog = 4 };
enum class Codec : uint8_t { kNone = 0, kZstd = 1 };

inline constexpr uint64_t kMaxPayloadBytes = 64 * kKiB;
inline constexpr uint64_t kMaxBlockHeaderBytes = 1 + kMaxNumberBytes + kMaxKeyBytes;
// The most that is stored beside a payload. Encryption adds a nonce and a tag.
inline constexpr uint64_t kMaxBlockOverheadBytes = kMaxBlockHeaderBytes + 40;

// The unit that is stored and checksummed. It names its owner so that the cleaner, which meets it
// without a pointer, can ask whether it is still in use.
struct Block {
  BlockKind kind{};
  Key owner;
  std::string_view payload;
  bool may_compress = true;
  bool is_from_twin = false;  // It was read, and its first copy is damaged.
};

// Wherever a `cipher` is asked for, it is that of the volume's Backend.

// Appends the stored form. `codec` is used only where it saves space.
void encode_block(const Block& block, Codec codec, Cipher* cipher, std::string& out);
// What a pointer to these bytes holds.
uint64_t block_checksum(std::string_view stored, const Cipher* cipher);

// Verifies the bytes that `pointer` leads to. The payload lies in them or in `scratch`.
Result<Block> decode_block(const Pointer& pointer, std::string_view stored, BlockKind kind,
                           const Cipher* cipher, std::string& scratch);

// Reads and verifies a block, or else its twin. The payload lies in `buffer`.
Result<Block> read_block(Backend& backend, const Pointer& pointer, BlockKind kind,
                         std::string& buffer);

// The verified bytes of a block's first copy, as they are stored.
Result<std::string> read_stored(Backend& backend, const Pointer& pointer);
// Reads each copy.
Result<int> count_good_copies(Backend& backend, const Pointer& pointer);

// Whether `pointer` could lead to a block, which bounds what reading it allocates.
Status check_pointer(const Backend& backend, const Pointer& pointer);

// A block that a scan of a segment found. Its checksum is in its pointer, so it is not verified.
struct ScannedBlock {
  BlockKind kind{};
  Key owner;
  uint32_t payload_bytes = 0;  // As stored.
  uint32_t offset = 0;
  uint32_t length = 0;
  std::string_view segment;

  std::string_view stored() const { return segment.substr(offset, length); }
};

// The block that starts at `offset`, if the bytes there have a valid header.
std::optional<ScannedBlock> block_at(std::string_view segment, uint64_t offset,
                                     const Cipher* cipher);

}  // namespace bigdir
