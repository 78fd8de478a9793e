#include "engine/backend/s3/superblock_object.h"

#include <fmt/core.h>

#include "base/codec.h"
#include "base/hash.h"
#include "engine/backend/backend.h"

namespace bigdir::s3 {
namespace {

// The digit is the version of this layout.
constexpr std::string_view kObjectMagic =
    "\x89"
    "bigdir s3 1\n";
constexpr size_t kMaxHostBytes = 255;

Result<SuperblockObject> decode_superblock_object(std::string_view bytes) {
  if (!bytes.starts_with(kObjectMagic)) {
    return Error(EINVAL,
                 fmt::format("{} is not the superblock of a volume that this bigdir can read",
                             kSuperblockName));
  }
  Decoder in(bytes.substr(kObjectMagic.size()));
  SuperblockObject object{.volume_id = in.fixed(8),
                          .sequence = in.number(),
                          .segment_bytes = in.number(),
                          .holder = {.state = static_cast<LeaseHolder::State>(in.byte()),
                                     .id = in.fixed(8),
                                     .process = {std::string(in.bytes(in.number())), in.fixed(8),
                                                 in.number<uint32_t>()},
                                     .lease = std::chrono::milliseconds(in.number<uint32_t>()),
                                     .renewed = in.number<int64_t>()},
                          .superblock = std::string(in.bytes(in.number()))};
  const std::string_view covered = bytes.substr(0, bytes.size() - in.remaining());
  const bool is_sound = checksum_matches(covered, in.fixed(8)) && in.done() &&
                        object.superblock.size() <= kMaxSuperblockBytes;
  if (!is_sound || (!object.superblock.empty() && !is_segment_size(object.segment_bytes))) {
    return Error(Error::kDamage, fmt::format("{} is damaged", kSuperblockName));
  }
  return object;
}

}  // namespace

std::string encode(const SuperblockObject& object) {
  Encoder<kMaxSuperblockBytes + kMaxHostBytes + 16 * kMaxNumberBytes> out;
  const auto text = [&](std::string_view value) {
    out.number(value.size());
    out.bytes(value);
  };
  const LeaseHolder& holder = object.holder;
  out.bytes(kObjectMagic);
  out.fixed(object.volume_id, 8);
  out.number(object.sequence);
  out.number(object.segment_bytes);
  out.byte(raw(holder.state));
  out.fixed(holder.id, 8);
  text(holder.process.host.substr(0, kMaxHostBytes));
  out.fixed(holder.process.pid_space, 8);
  out.number(holder.process.pid);
  out.number(std::min<uint64_t>(holder.lease / std::chrono::milliseconds(1), UINT32_MAX));
  out.number(std::max<int64_t>(holder.renewed, 0));
  text(object.superblock);
  out.fixed(checksum(out.view()), 8);
  return std::string(out.view());
}

Result<FetchedSuperblock> fetch_superblock(Client& client, const Deadline& deadline) {
  // It may have been damaged only in transit.
  for (int tries_left = 2;; --tries_left) {
    const Object stored = TRY(client.get(kSuperblockName, std::nullopt, deadline));
    Result<SuperblockObject> object = decode_superblock_object(stored.bytes);
    if (!object.ok() && tries_left > 0) continue;
    return FetchedSuperblock{TRY(std::move(object)), stored.version, stored.age};
  }
}

std::string segment_folder(uint64_t volume_id) { return fmt::format("bigdir.{:016x}/", volume_id); }

std::string segment_name(uint64_t volume_id, uint64_t serial) {
  return fmt::format("{}{:016x}", segment_folder(volume_id), serial);
}

}  // namespace bigdir::s3
