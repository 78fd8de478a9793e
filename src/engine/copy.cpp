#include "engine/copy.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "base/interrupt.h"
#include "engine/page_reads.h"
#include "engine/recovery.h"
#include "engine/tree_blocks.h"

namespace bigdir {
namespace {

struct Cargo {
  WrittenSegment written;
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
  for (const auto& [slot, segment] : recovered.usage_table.segments()) {
    by_slot[slot] = {{{slot, segment.serial}, segment.length}, segment.unneeded_since == 0};
  }
  for (const WrittenSegment& written : recovered.log_segments) {
    Cargo& cargo = by_slot[written.segment.slot];
    cargo = {{written.segment, std::max(written.length, cargo.written.length)}};
  }
  std::vector<Cargo> list;
  for (const auto& [slot, cargo] : by_slot) {
    if (cargo.is_needed || (keep_last_slot && slot == by_slot.rbegin()->first))
      list.push_back(cargo);
  }
  std::ranges::sort(list, {}, [](const Cargo& cargo) { return cargo.written.segment.serial; });
  return list;
}

Status copy_segment(Backend& from, Backend& to, const Cargo& cargo) {
  const auto& [segment, length] = cargo.written;
  std::string buffer;
  for (uint64_t offset = 0; offset < length; offset += buffer.size()) {
    TRY(check_interrupt());
    buffer.assign(std::min(length - offset, kMiB), '\0');
    if (cargo.is_needed) TRY(on_side(from, from.read(segment, offset, buffer)));
    buffer.resize(round_up(buffer.size(), kSectorBytes));
    TRY(on_side(to, to.write(segment, offset, buffer)));
  }
  return on_side(to, to.seal(segment));
}

// Reads every block that the superblock leads to, and what snapshots share with it only once.
Status verify_blocks(Backend& backend, const Recovered& recovered, const ChangeSet& logged) {
  constexpr size_t kPagesAtOnce = 1024;
  std::vector<PageRead> pages;
  const auto read_pending = [&] {
    Pointer culprit;
    return read_pages(backend, std::exchange(pages, {}), culprit);
  };
  absl::flat_hash_set<uint64_t> seen_nodes;
  const auto visit = [&](BlockKind kind, const Pointer& block) -> Result<bool> {
    if (kind == BlockKind::kNode) return seen_nodes.insert(block.checksum).second;
    pages.push_back({block});
    if (pages.size() == kPagesAtOnce) TRY(read_pending());
    return true;
  };
  TRY(read_log(backend, recovered.superblock.log));
  TRY(UsageTable().load(backend, recovered.superblock.checkpoint.usage_table));
  TRY(for_each_block_in_tree(backend, recovered.superblock.checkpoint.tree, visit));
  for (const Snapshot& snapshot : recovered.usage_table.list_snapshots()) {
    TRY(for_each_block_in_tree(backend, snapshot.checkpoint.tree, visit));
  }
  for (ChangeSet::Cursor at(logged, Key::of(kPageKind, 0, 0)); is_page(at.key()); at.next()) {
    if (at.change().state == KeyChange::State::kValue) {
      TRY(visit(BlockKind::kPage, TRY(parse_pointer(at.change().bytes()))));
    }
  }
  return read_pending();
}

}  // namespace

Status copy_volume(Backend& from, Backend& to, Environment& environment) {
  EngineContext context(from, {.read_only = true}, environment);
  Recovered recovered = TRY(on_side(from, recover(context)));
  if (!recovered.losses.empty())
    return Error(Error::kDamage, recovered.losses.front()).within(from.name());
  if ((recovered.superblock.writer_features & ~kKnownWriterFeatures) != 0) {
    return Error(ENOTSUP, "this bigdir can read its newer format, but not copy it")
        .within(from.name());
  }

  const bool to_file = to.traits().appends;
  // A cap counts each segment as full, and most of a bucket's are not.
  if (!to_file) recovered.superblock.cap_bytes = 0;
  to.format(from.segment_bytes());
  // A file that ends before its last slot would pass for truncated.
  for (const Cargo& cargo : cargo_of(recovered, to_file)) TRY(copy_segment(from, to, cargo));
  TRY(on_side(to, to.sync()));

  // The copy is what counts. But an upload has a checksum of its own, and a file is quicker to
  // read.
  const ChangeSet& logged = [&]() -> const ChangeSet& {
    const Lock lock(context.mutex);
    return context.state.active->changes();
  }();
  const bool reads_original = from.traits().appends && !to_file;
  if (const Status sound = verify_blocks(reads_original ? from : to, recovered, logged);
      !sound.ok()) {
    return on_side(reads_original || sound.is(Error::kDamage) ? from : to, sound);
  }
  return on_side(to, to.write_superblock(encode_superblock(recovered.superblock)));
}

}  // namespace bigdir
