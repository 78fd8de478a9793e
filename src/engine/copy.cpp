#include "engine/copy.h"

#include <algorithm>

#include "engine/recovery.h"

namespace bigdir {
namespace {

struct Cargo {
  Extent extent;
  // If not, it waits out its grace period, and a writer may delete it at any moment.
  bool is_needed = true;
};

template <class T>
Result<T> on_side(const Backend& side, Result<T> result) {
  if (result.ok()) return result;
  return result.error().within(side.name());
}

// In the order of their serials, which is the one that a bucket reads ahead in.
std::vector<Cargo> cargo_of(const Recovered& recovered, bool keep_last_slot) {
  absl::btree_map<uint32_t, Cargo> by_slot;
  for (const auto& [slot, segment] : recovered.ledger.segments()) {
    by_slot[slot] = {{{slot, segment.serial}, segment.length}, segment.unneeded_since == 0};
  }
  for (const Extent& extent : recovered.log_extents) {
    Cargo& cargo = by_slot[extent.segment.slot];
    cargo = {{extent.segment, std::max(extent.length, cargo.extent.length)}};
  }
  std::vector<Cargo> list;
  for (const auto& [slot, cargo] : by_slot) {
    if (cargo.is_needed || (keep_last_slot && slot == by_slot.rbegin()->first))
      list.push_back(cargo);
  }
  std::ranges::sort(list, {}, [](const Cargo& cargo) { return cargo.extent.segment.serial; });
  return list;
}

Status copy_segment(Backend& from, Backend& to, const Cargo& cargo) {
  const auto& [segment, length] = cargo.extent;
  std::string buffer;
  for (uint64_t offset = 0; offset < length; offset += buffer.size()) {
    buffer.assign(std::min(length - offset, kMiB), '\0');
    if (cargo.is_needed) TRY(on_side(from, from.read(segment, offset, buffer)));
    buffer.resize(round_up(buffer.size(), kSectorBytes));
    TRY(on_side(to, to.write(segment, offset, buffer)));
  }
  return on_side(to, to.seal(segment));
}

}  // namespace

Status copy_volume(Backend& from, Backend& to, Environment& environment) {
  Core core(from, {.read_only = true}, environment);
  Recovered recovered = TRY(on_side(from, recover(core)));
  if (!recovered.losses.empty()) return Error(EIO, recovered.losses.front()).within(from.name());
  if ((recovered.root.writer_features & ~kKnownWriterFeatures) != 0) {
    return Error(ENOTSUP, "this bigdir can read its newer format, but not copy it")
        .within(from.name());
  }

  const bool to_file = to.traits().appends;
  // A cap counts each segment as full, and most of a bucket's are not.
  if (!to_file) recovered.root.cap_bytes = 0;
  to.format(from.segment_bytes());
  // A file that ends before its last slot would pass for truncated.
  for (const Cargo& cargo : cargo_of(recovered, to_file)) TRY(copy_segment(from, to, cargo));
  TRY(on_side(to, to.sync()));
  return on_side(to, to.write_root(encode_root(recovered.root)));
}

}  // namespace bigdir
