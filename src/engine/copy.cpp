#include "engine/copy.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "base/interrupt.h"
#include "engine/page_reads.h"
#include "engine/recovery.h"

namespace bigdir {
namespace {

Status copy_segment(Backend& from, Backend& to, uint32_t slot, const Segment& segment) {
  const SegmentId id{slot, segment.serial};
  std::string buffer;
  for (uint64_t offset = 0; offset < segment.length; offset += buffer.size()) {
    TRY(check_interrupt());
    buffer.assign(std::min(segment.length - offset, kMiB), '\0');
    // A writer may delete a segment that is in its grace period at any moment.
    if (segment.unneeded_since == 0) TRY(from.named(from.read(id, offset, buffer)));
    buffer.resize(round_up(buffer.size(), kSectorBytes));
    TRY(to.named(to.write(id, offset, buffer)));
  }
  return to.named(to.seal(id));
}

Status copy_segments(Backend& from, Backend& to, const UsageTable::Segments& segments) {
  absl::btree_multimap<uint64_t, uint32_t> slots;  // By serial, the order of a bucket's read-ahead.
  for (const auto& [slot, segment] : segments) {
    // A file that ends before its last slot would pass for truncated.
    const bool ends_file = to.traits().appends && slot == segments.rbegin()->first;
    if (segment.unneeded_since == 0 || ends_file) slots.emplace(segment.serial, slot);
  }
  for (const auto& [serial, slot] : slots) TRY(copy_segment(from, to, slot, segments.at(slot)));
  return to.named(to.sync());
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
  Recovered recovered = TRY(from.named(recover(context)));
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
  TRY(copy_segments(from, to, TRY(segments_in_use(recovered))));

  // Verify the copy, unless it is an upload of a file: uploads have checksums of their own, and the
  // file is quicker to read.
  const ChangeSet& logged =
      *context.peek([](const State& state) { return &state.active->changes(); });
  const bool reads_original = from.traits().appends && !to_file;
  const Status sound = verify_blocks(reads_original ? from : to, recovered, logged);
  TRY((reads_original || sound.is(Error::kDamage) ? from : to).named(sound));
  return to.named(to.write_superblock(encode_superblock(recovered.superblock)));
}

}  // namespace bigdir
