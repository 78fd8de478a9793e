#include "engine/tree_blocks.h"

#include "base/interrupt.h"
#include "engine/btree/tree.h"
#include "engine/key_space.h"

namespace bigdir {

Status for_each_block_in_tree(Backend& backend, const Pointer& tree, BlockVisitor visit) {
  return for_each_node(
      tree, [&](const Pointer& node) { return read_node(backend, node, BlockKind::kNode); },
      [&](const Subtree& subtree) -> Result<bool> {
        TRY(check_interrupt());
        if (!TRY(visit(BlockKind::kNode, subtree.pointer))) return false;
        const Node& node = *subtree.node;
        for (size_t i = 0; node.level() == 0 && i < node.size(); ++i) {
          if (!is_page(node.key(i))) continue;
          const Pointer page = TRY(parse_pointer(node.value(i)));
          TRY(check_pointer(backend, page));
          TRY(visit(BlockKind::kPage, page));
        }
        return true;
      });
}

}  // namespace bigdir
