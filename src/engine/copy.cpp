#include "engine/copy.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "engine/clone.h"
#include "engine/displacement.h"
#include "engine/engine.h"
#include "engine/page_reads.h"

namespace bigdir {
namespace {

Status copy_segment(Backend& from, Backend& to, uint32_t slot, const Segment& segment) {
  const SegmentId id{slot, segment.serial};
  // A writer may delete a segment that is in its grace period at any moment.
  if (segment.unneeded_since != 0) return end_file_with(to, slot, segment);
  TRY(copy_sectors(from, to, id, 0, segment.length));
  return to.named(to.seal(id));
}

Status copy_segments(Backend& from, Backend& to, const UsageTable::Segments& segments) {
  absl::btree_multimap<uint64_t, uint32_t> slots;  // By serial, the order of a bucket's read-ahead.
  for (const auto& [slot, segment] : segments) {
    const bool ends_file = to.traits().appends && slot == segments.rbegin()->first;
    if (segment.unneeded_since == 0 || ends_file) slots.emplace(segment.serial, slot);
  }
  for (const auto& [serial, slot] : slots) TRY(copy_segment(from, to, slot, segments.at(slot)));
  return to.named(to.sync());
}

// Reads every block that the superblock leads to, and what snapshots share with it only once.
Status verify_blocks(Backend& backend, const Recovered& recovered, EngineContext& source) {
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
  TRY(for_each_logged_page(source, [&](const Pointer& page) -> Status {
    TRY(visit(BlockKind::kPage, page));
    return {};
  }));
  return read_pending();
}

// Keeps the superblock in memory, so that what is stored is not yet a volume.
class UnpublishedBackend final : public ForwardingBackend {
 public:
  UnpublishedBackend(Backend& stored, std::string superblock)
      : ForwardingBackend(stored), superblock_(std::move(superblock)) {}

  Result<std::string> read_superblock() override { return superblock_; }
  Status write_superblock(std::string_view superblock) override {
    superblock_ = superblock;
    return {};
  }

 private:
  std::string superblock_;
};

// `to` has the clone's own segments. Its parent's cannot join them, since their slots are taken.
Status finish_copy_of_clone(Backend& from, Backend& to, const Superblock& clone,
                            Environment& environment) {
  UnpublishedBackend copy(to, encode_superblock(clone));
  const auto engine =
      TRY(Engine::open(with_parent(borrow(copy), borrow(from), clone.parent.first_serial),
                       {.cap_bytes = ~uint64_t{0} / 2,
                        .metadata_copies = to.traits().appends ? 2U : 1U,
                        .threads = false},
                       environment));
  TRY(to.named(engine->writer()->copy_inherited()));
  TRY(engine->close());

  EngineContext context(copy, {.read_only = true}, environment);
  Recovered copied = TRY(recover_to_copy(context));
  // What could not be read has stayed in the parent.
  const Status sound = verify_blocks(*with_parent(borrow(copy), nullptr, clone.parent.first_serial),
                                     copied, context);
  TRY((sound.is(Error::kDamage) ? from : to).named(sound));
  Superblock& superblock = copied.superblock;
  superblock.required_features &= ~kFeatureClone;
  superblock.parent = {};
  superblock.cap_bytes = 0;  // It counted only the clone's own blocks.
  superblock.uuid = {environment.random(), environment.random()};
  return to.named(to.write_superblock(encode_superblock(superblock)));
}

}  // namespace

Result<Recovered> recover_to_copy(EngineContext& context) {
  const Backend& backend = context.backend;
  Recovered recovered = TRY(backend.named(recover(context)));
  if (!recovered.losses.empty())
    return Error(Error::kDamage, recovered.losses.front()).within(backend.name());
  if ((recovered.superblock.writer_features & ~kKnownWriterFeatures) != 0) {
    return Error(ENOTSUP, "this bigdir can read its newer format, but not copy it")
        .within(backend.name());
  }
  return recovered;
}

Status end_file_with(Backend& file, uint32_t slot, const Segment& segment) {
  const uint64_t end = std::max(round_up(segment.length, kSectorBytes), kSectorBytes);
  return file.named(
      file.write({slot, segment.serial}, end - kSectorBytes, std::string(kSectorBytes, 0)));
}

Superblock superblock_for_copy(Superblock original, const Backend& from, const Backend& to,
                               Environment& environment) {
  // A file's cap counts each segment as full, and most of a bucket's are not.
  if (from.traits().appends != to.traits().appends) original.cap_bytes = 0;
  original.origin = original.revision();
  original.branch = environment.random() | 1;
  original.displacement = {};
  return original;
}

Status for_each_logged_page(EngineContext& context,
                            absl::FunctionRef<Status(const Pointer&)> visit) {
  const ChangeSet& logged =
      *context.peek([](const State& state) { return &state.active->changes(); });
  for (ChangeSet::Cursor at(logged, Key::of(kPageKind, 0, 0)); is_page(at.key()); at.next()) {
    if (at.change().state == KeyChange::State::kValue)
      TRY(visit(TRY(parse_pointer(at.change().bytes()))));
  }
  return {};
}

Status copy_volume(Backend& from, Backend& to, Environment& environment) {
  EngineContext context(from, {.read_only = true}, environment);
  const Recovered recovered = TRY(recover_to_copy(context));
  to.format(from.segment_bytes());
  TRY(copy_segments(from, to, TRY(segments_in_use(recovered))));

  if (recovered.superblock.is_clone())
    return finish_copy_of_clone(from, to, recovered.superblock, environment);
  // Verify the copy, unless it is an upload of a file: uploads have checksums of their own, and the
  // file is quicker to read.
  const bool reads_original = from.traits().appends && !to.traits().appends;
  const Status sound = verify_blocks(reads_original ? from : to, recovered, context);
  TRY((reads_original || sound.is(Error::kDamage) ? from : to).named(sound));
  return to.named(to.write_superblock(
      encode_superblock(superblock_for_copy(recovered.superblock, from, to, environment))));
}

}  // namespace bigdir
