#include "engine/btree/loss.h"

#include <fmt/core.h>

#include <algorithm>

namespace bigdir {

std::optional<LossMark> LossMark::decode(std::string_view value) {
  Decoder in(value);
  const LossMark mark{decode_pointer(in), in.byte(), {in.fixed(8), in.fixed(8)}};
  return in.done() ? std::optional(mark) : std::nullopt;
}

std::string LossMark::encode() const {
  Encoder<kMaxPointerBytes + 1 + sizeof(Key)> out;
  bigdir::encode(out, node);
  out.byte(level);
  out.fixed(end.id, 8);
  out.fixed(end.offset, 8);
  return std::string(out.view());
}

Error LossMark::error() const {
  return damaged(fmt::format("block in segment {} (slot {}) at offset {}: its records were lost",
                             node.segment.serial, node.segment.slot, node.offset));
}

KeyRange possible_keys(Key from, uint64_t object_limit) {
  object_limit = std::clamp<uint64_t>(object_limit, 1, Key::kMaxObject);
  if (from.kind() <= Key::kPageKind && from.object() >= object_limit) {
    from = Key::of(from.kind() + 1, 0, 0);
  }
  if (from.kind() > Key::kPageKind) return {kEndKey, kEndKey};
  return {from, Key::of(from.kind(), object_limit, 0)};
}

}  // namespace bigdir
