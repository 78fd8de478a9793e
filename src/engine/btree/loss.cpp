#include "engine/btree/loss.h"

#include <fmt/core.h>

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

}  // namespace bigdir
