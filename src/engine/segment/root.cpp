#include "engine/segment/root.h"

#include <fmt/core.h>

#include "base/hash.h"

namespace bigdir {
namespace {

// No counter gets here by counting, and from below here none can wrap.
constexpr uint64_t kCounterLimit = uint64_t{1} << 62;

}  // namespace

std::string encode_root(const Root& root) {
  Encoder<kMaxRootBytes> out;
  out.fixed(root.version, 4);
  out.fixed(root.required_features, 8);
  out.fixed(root.writer_features, 8);
  out.byte(root.closed_cleanly ? 1 : 0);
  out.number(root.cap_bytes);
  out.number(root.next_serial);
  out.number(raw(root.checkpoint.generation));
  encode(out, root.checkpoint.tree);
  out.number(root.checkpoint.tree_bytes);
  encode(out, root.checkpoint.ledger);
  out.number(root.log.first);
  out.number(root.log.end);
  encode(out, root.log.last);
  for (const uint64_t counter : root.counters) out.number(counter);
  out.fixed(checksum(out.view()), 8);
  return std::string(out.view());
}

Result<Root> decode_root(std::string_view bytes) {
  Decoder whole(bytes);
  const std::string_view body = whole.bytes(bytes.size() - 8);
  if (!checksum_matches(body, whole.fixed(8)) || !whole.done()) return damaged("root");

  Decoder in(body);
  Root root;
  root.version = in.fixed(4);
  root.required_features = in.fixed(8);
  root.writer_features = in.fixed(8);
  if (root.version > kFormatVersion) {
    return Error(
        ENOTSUP,
        fmt::format("the volume has a newer format (version {}; this bigdir reads up to {})",
                    root.version, kFormatVersion));
  }
  if (const uint64_t unknown = root.required_features & ~kKnownRequiredFeatures; unknown != 0) {
    return Error(ENOTSUP,
                 fmt::format("the volume has a newer format (unknown features {:#x})", unknown));
  }
  root.closed_cleanly = in.byte() != 0;
  root.cap_bytes = in.number();
  root.next_serial = in.number();
  root.checkpoint.generation = Generation{in.number()};
  root.checkpoint.tree = decode_pointer(in);
  root.checkpoint.tree_bytes = in.number();
  root.checkpoint.ledger = decode_pointer(in);
  root.log.first = in.number();
  root.log.end = in.number();
  root.log.last = decode_pointer(in);
  for (uint64_t& counter : root.counters) counter = in.number();
  root.checkpoint.object_limit = root.counters[0];
  // Whatever follows belongs to features that a reader need not know.
  if (!in.ok() || root.version == 0 || root.next_serial == 0 || root.log.first > root.log.end ||
      (root.next_serial | root.log.end | raw(root.checkpoint.generation) |
       root.checkpoint.tree_bytes) >= kCounterLimit) {
    return damaged("root");
  }
  return root;
}

Status check_writable_root(std::string_view bytes) {
  if ((TRY(decode_root(bytes)).writer_features & ~kKnownWriterFeatures) == 0) return {};
  return Error(ENOTSUP,
               "the volume has a newer format, which this bigdir can only read; use -o ro");
}

}  // namespace bigdir
