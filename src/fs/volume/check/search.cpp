#include "fs/volume/check/search.h"

#include <algorithm>

namespace bigdir::check {
namespace {

constexpr uint64_t kUnknownSerial = ~uint64_t{0};

// The length of the whole records that `log` begins with.
size_t whole_records_in(std::string_view log) {
  Decoder in(log);
  for (size_t length = 0;; length = log.size() - in.remaining()) {
    decode_log_record(in);
    if (!in.ok()) return length;
  }
}

// A node can still be parsed when only its last values are destroyed.
bool seems_whole(const ScannedBlock& node) {
  const uint64_t end = uint64_t{node.offset} + node.length;
  for (uint64_t at = round_up(node.offset, kSectorBytes); at < end; at += kSectorBytes) {
    const std::string_view sector = node.segment.substr(at, kSectorBytes);
    if (sector.find_first_not_of('\0') == std::string_view::npos) return false;
  }
  return true;
}

}  // namespace

Status Search::visit_segments(std::span<const WrittenSegment> segments, BlockKind kind,
                              Visitor visit) {
  std::string scratch;
  const Cipher* cipher = backend_.cipher();
  for (const WrittenSegment& written : segments) {
    // Its nodes and its log are those of a clone.
    if (kind != BlockKind::kPage && recovered_.usage_table.is_adopted(written.segment)) continue;
    // In a slot whose segment has an unknown length, nodes that do not follow on from those before
    // them are what an earlier segment left behind.
    const bool may_have_tail = kind == BlockKind::kNode && !recovered_.usage_table_is_whole &&
                               written.length == backend_.segment_bytes();
    uint64_t end = 0;
    TRY(scan_segment(backend_, written, is_engine_block, [&](const ScannedBlock& found) -> Status {
      if (may_have_tail && found.offset != end && found.offset != round_up(end, kSectorBytes))
        return {};
      end = uint64_t{found.offset} + found.length;
      if (found.kind != kind || (kind == BlockKind::kNode && !seems_whole(found))) return {};
      const Pointer pointer{written.segment, found.offset, found.length,
                            block_checksum(found.stored(), cipher)};
      Result<Block> block = decode_block(pointer, found.stored(), kind, cipher, scratch);
      if (!block.ok()) return {};
      if (kind == BlockKind::kPage)
        block->owner = recovered_.usage_table.key_of_page(written.segment, block->owner);
      return visit(pointer, *block);
    }));
  }
  return {};
}

Result<std::vector<WrittenSegment>> Search::every_slot() {
  std::vector<WrittenSegment> slots = TRY(list_slots(backend_));
  const UsageTable::Segments& known = recovered_.usage_table.segments();
  for (auto& [id, length] : slots) {
    id.serial = known.contains(id.slot) ? known.at(id.slot).serial : kUnknownSerial;
  }
  return slots;
}

// Takes serials from the pointers that verify. A slot that none leads to was reached only from the
// lost node, and so counts as the newest.
Status Search::guess_serials(std::vector<WrittenSegment>& slots) {
  std::string buffer;
  const std::vector<WrittenSegment> searched = slots;
  return visit_segments(searched, BlockKind::kNode, [&](const Pointer&, const Block& block) {
    const Result<NodeRef> node = Node::parse(block.payload);
    for (size_t i = 0; node.ok() && i < (*node)->size(); ++i) {
      const bool is_leaf = (*node)->level() == 0;
      if (is_leaf && !is_page((*node)->key(i))) continue;
      const Result<Pointer> to = parse_pointer((*node)->value(i));
      if (!to.ok() || to->segment.slot >= slots.size()) continue;
      SegmentId& id = slots[to->segment.slot].segment;
      if (id.serial == kUnknownSerial &&
          read_block(backend_, *to, is_leaf ? BlockKind::kPage : BlockKind::kNode, buffer).ok()) {
        id = to->segment;
      }
    }
    return Status();
  });
}

Status Search::for_each(BlockKind kind, Visitor visit) {
  std::vector<WrittenSegment> segments;
  if (recovered_.usage_table_is_whole || !backend_.traits().appends) {
    for (const auto& [slot, segment] : recovered_.usage_table.segments()) {
      if (segment.live_bytes > 0) segments.push_back({{slot, segment.serial}, segment.length});
    }
  } else {
    segments = TRY(every_slot());
    const Pointer& top = recovered_.superblock.checkpoint.tree;
    if (top.segment.slot < segments.size() && check_pointer(backend_, top).ok()) {
      segments[top.segment.slot] = {top.segment, top.end()};
    }
    TRY(guess_serials(segments));
  }
  std::ranges::sort(segments, {},
                    [](const WrittenSegment& written) { return written.segment.serial; });
  return visit_segments(segments, kind, visit);
}

Result<Search::Leaves> Search::find_leaves() {
  Leaves leaves;
  TRY(for_each(BlockKind::kNode, [&](const Pointer& pointer, const Block& block) {
    const Result<NodeRef> node = Node::parse(block.payload);
    if (!node.ok() || (*node)->level() > 0 || (*node)->first_key() != block.owner) return Status();
    auto older = leaves.upper_bound(block.owner);
    if (older != leaves.begin() && !(std::prev(older)->second.last < block.owner)) --older;
    leaves.erase(older, leaves.upper_bound((*node)->last_key()));
    leaves[block.owner] = {pointer, (*node)->last_key()};
    return Status();
  }));
  return leaves;
}

Result<std::string> Search::piece_log_together() {
  const LogSpan& log = recovered_.superblock.log;
  absl::btree_map<uint64_t, Pointer> found;
  if (backend_.traits().appends) {
    TRY(visit_segments(TRY(every_slot()), BlockKind::kLog,
                       [&](const Pointer& at, const Block& block) {
                         if (block.owner.offset >= log.first) found[block.owner.offset] = at;
                         return Status();
                       }));
  }

  // Back from the end. Each block points to the one before, so after a damaged one use those that
  // the scan found.
  std::vector<std::vector<std::string>> stretches(1);
  std::string buffer;
  Pointer pointer = log.last;
  for (uint64_t number = log.end; number-- > log.first;) {
    const Result<Block> block = read_block(backend_, pointer, BlockKind::kLog, buffer);
    if (block.ok()) {
      Decoder in(block->payload);
      pointer = decode_pointer(in);
      stretches.back().emplace_back(in.rest());
      continue;
    }
    const auto after = found.lower_bound(number);
    if (after == found.begin()) break;
    number = std::prev(after)->first + 1;
    pointer = std::prev(after)->second;
    stretches.emplace_back();
  }

  std::string records;
  for (auto stretch = stretches.rbegin(); stretch != stretches.rend(); ++stretch) {
    std::string bytes;
    for (auto piece = stretch->rbegin(); piece != stretch->rend(); ++piece) bytes.append(*piece);
    // After damage a record may be under way. The next commit begins with a block of its own.
    std::string_view rest = bytes;
    for (auto piece = stretch->rbegin(); piece != stretch->rend(); ++piece) {
      const size_t whole = whole_records_in(rest);
      if (rest.size() - whole <= (stretch + 1 == stretches.rend() ? 0 : kMaxValueBytes)) break;
      rest.remove_prefix(piece->size());
    }
    records.append(rest.substr(0, whole_records_in(rest)));
  }
  return records;
}

}  // namespace bigdir::check
