#include "check/remnants.h"

#include <map>

#include "tree/tree.h"

namespace bigdir::check {
namespace {

// A sector at a time, with zeros for those that cannot be read.
std::string read_what_is_left(Backend& backend, const Pointer& block) {
  std::string bytes(block.length, '\0');
  for (uint64_t at = block.offset; at < block.end();) {
    const uint64_t end = std::min(round_up(at + 1, kSectorBytes), block.end());
    (void)backend.read(block.segment, at, std::span(bytes).subspan(at - block.offset, end - at));
    at = end;
  }
  return bytes;
}

}  // namespace

NodeRef piece_together(Backend& backend, const Pointer& damaged_node, KeyRange range,
                       uint8_t parent_level) {
  if (!check_pointer(backend, damaged_node).ok()) return nullptr;
  const std::string bytes = read_what_is_left(backend, damaged_node);
  std::map<uint8_t, std::map<Key, Pointer>> found;  // By the level of the node that held them.
  std::string buffer;
  for (size_t at = 0; at < bytes.size(); ++at) {
    Decoder in(std::string_view(bytes).substr(at));
    const Pointer pointer = decode_pointer(in);
    if (!in.ok() || !check_pointer(backend, pointer).ok()) continue;
    if (const Result<NodeRef> child = read_node(backend, pointer, BlockKind::kNode); child.ok()) {
      const Key first = (*child)->key(0);
      if (range.contains(first)) found[(*child)->level() + 1][first] = pointer;
    } else if (const auto page = read_block(backend, pointer, BlockKind::kPage, buffer);
               page.ok() && page->owner.is_page() && range.contains(page->owner)) {
      found[0][page->owner] = pointer;
    }
  }
  if (found.empty() || found.begin()->first >= parent_level) return nullptr;

  const auto& [level, items] = *found.begin();
  NodeBuilder builder;
  for (const auto& [key, pointer] : items) builder.add(key, encoded(pointer).view());
  Result<NodeRef> node = Node::parse(builder.take(level, SIZE_MAX));
  return node.ok() ? node.take() : nullptr;
}

}  // namespace bigdir::check
