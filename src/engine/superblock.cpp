#include "engine/superblock.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/hash.h"
#include "engine/tagged_fields.h"

namespace bigdir {
namespace {

// No real counter reaches this, and one below it cannot overflow.
constexpr uint64_t kCounterLimit = uint64_t{1} << 62;

enum SuperblockTag : uint8_t {
  kUuidTag = 1,
  kTimelineTag = 2,
  kCountersTag = 3,
  kSingleNodesTag = 4,
  kOriginTag = 16,
  kDisplacementTag = 17,
  kParentTag = 18,
  kParentLocationTag = 19
};

void decode_superblock_field(uint64_t tag, Decoder& in, Superblock& superblock) {
  if (tag == kUuidTag) superblock.uuid = {in.fixed(8), in.fixed(8)};
  if (tag == kTimelineTag) superblock.timeline = Timeline{in.number()};
  if (tag == kSingleNodesTag) superblock.checkpoint.has_single_nodes = true;
  if (tag == kOriginTag) {
    superblock.branch = in.number();
    superblock.origin = {in.number(), Generation{in.number()}, in.number()};
  }
  if (tag == kDisplacementTag) {
    superblock.displacement = {in.number(), in.number<uint32_t>(), in.number<uint32_t>(),
                               in.number<uint32_t>()};
  }
  if (Parent& parent = superblock.parent; tag == kParentTag) {
    parent = {{in.number(), in.number()}, in.number(), in.number(), in.number() != 0};
  } else if (tag == kParentLocationTag) {
    parent.location = in.rest();
    if (parent.location.size() > kMaxLocationBytes) in.fail();
  }
  if (tag != kCountersTag) return;
  for (uint64_t& counter : std::span(superblock.counters).subspan(kFormatOneCounters))
    counter = in.number();
}

// The third counter of format 1 is random and never changes, so all copies of a volume agree on
// this.
Uuid format_one_uuid(const Counters& counters) {
  return {keyed_hash("uuid 0", counters[2]), keyed_hash("uuid 1", counters[2])};
}

}  // namespace

std::string encode_superblock(const Superblock& superblock) {
  Encoder<kMaxSuperblockBytes> out;
  out.fixed(std::max(superblock.version, kFormatVersion), 4);
  out.fixed(superblock.required_features, 8);
  out.fixed(superblock.writer_features, 8);
  out.byte(superblock.closed_cleanly ? 1 : 0);
  out.number(superblock.cap_bytes);
  out.number(superblock.next_serial);
  out.number(raw(superblock.checkpoint.generation));
  encode(out, superblock.checkpoint.tree);
  out.number(superblock.checkpoint.tree_bytes);
  encode(out, superblock.checkpoint.usage_table);
  out.number(superblock.log.first);
  out.number(superblock.log.end);
  encode(out, superblock.log.last);
  const std::span counters(superblock.counters);
  for (const uint64_t counter : counters.first(kFormatOneCounters)) out.number(counter);
  encode_field(out, kUuidTag,
               {reinterpret_cast<const char*>(superblock.uuid.data()), sizeof superblock.uuid});
  encode_numbers(out, kTimelineTag, std::array{raw(superblock.timeline)});
  encode_numbers(out, kCountersTag, counters.subspan(kFormatOneCounters));
  if (superblock.checkpoint.has_single_nodes) encode_field(out, kSingleNodesTag, {});
  if (const Revision& origin = superblock.origin; superblock.branch != 0) {
    encode_numbers(
        out, kOriginTag,
        std::array{superblock.branch, origin.branch, raw(origin.generation), origin.log_end});
  }
  if (const Displacement& moved = superblock.displacement; moved != Displacement()) {
    encode_numbers(out, kDisplacementTag,
                   std::array<uint64_t, 4>{moved.first_serial, moved.first_slot, moved.end_slot,
                                           moved.distance});
  }
  if (const Parent& parent = superblock.parent; superblock.is_clone()) {
    encode_numbers(out, kParentTag,
                   std::array<uint64_t, 5>{parent.uuid[0], parent.uuid[1], parent.pin,
                                           parent.first_serial, parent.is_merged ? 1U : 0U});
    encode_field(out, kParentLocationTag, parent.location);
  }
  out.fixed(checksum(out.view()), 8);
  return std::string(out.view());
}

Result<Superblock> decode_superblock(std::string_view bytes) {
  Decoder whole(bytes);
  const std::string_view body = whole.bytes(bytes.size() - 8);
  if (!checksum_matches(body, whole.fixed(8)) || !whole.done()) return damaged("superblock");

  Decoder in(body);
  Superblock superblock;
  superblock.version = in.fixed(4);
  superblock.required_features = in.fixed(8);
  superblock.writer_features = in.fixed(8);
  if (superblock.version > kFormatVersion) {
    return Error(
        ENOTSUP,
        fmt::format("the volume has a newer format (version {}; this bigdir reads up to {})",
                    superblock.version, kFormatVersion));
  }
  if (superblock.required_features == kFeatureEnvelope)
    return Error(ENOKEY, "the volume is encrypted");
  if (const uint64_t unknown = superblock.required_features & ~kKnownRequiredFeatures;
      unknown != 0) {
    return Error(ENOTSUP,
                 fmt::format("the volume has a newer format (unknown features {:#x})", unknown));
  }
  superblock.closed_cleanly = in.byte() != 0;
  superblock.cap_bytes = in.number();
  superblock.next_serial = in.number();
  superblock.checkpoint.generation = Generation{in.number()};
  superblock.checkpoint.tree = decode_pointer(in);
  superblock.checkpoint.tree_bytes = in.number();
  superblock.checkpoint.usage_table = decode_pointer(in);
  superblock.log.first = in.number();
  superblock.log.end = in.number();
  superblock.log.last = decode_pointer(in);
  for (uint64_t& counter : std::span(superblock.counters).first(kFormatOneCounters))
    counter = in.number();
  if (superblock.version == 1) superblock.uuid = format_one_uuid(superblock.counters);
  superblock.checkpoint.has_single_nodes = superblock.version == 1;
  decode_fields(
      in, [&](uint64_t tag, Decoder& value) { decode_superblock_field(tag, value, superblock); });
  superblock.checkpoint.object_limit = superblock.counters[0];
  if (!in.ok() || superblock.version == 0 || superblock.next_serial == 0 ||
      superblock.log.first > superblock.log.end ||
      (superblock.next_serial | superblock.log.end | raw(superblock.checkpoint.generation) |
       superblock.checkpoint.tree_bytes) >= kCounterLimit) {
    return damaged("superblock");
  }
  return superblock;
}

Status check_writable_superblock(std::string_view bytes) {
  if ((TRY(decode_superblock(bytes)).writer_features & ~kKnownWriterFeatures) == 0) return {};
  return Error(ENOTSUP,
               "the volume has a newer format, which this bigdir can only read; use -o ro");
}

}  // namespace bigdir
