#include "engine/clone.h"

#include "base/hash.h"
#include "engine/backend/forwarding_backend.h"
#include "engine/btree/tree.h"
#include "engine/usage_records.h"

namespace bigdir {
namespace {

class CloneBackend final : public ForwardingBackend {
 public:
  CloneBackend(std::unique_ptr<Backend> own, std::unique_ptr<Backend> parent, uint64_t first_serial)
      : ForwardingBackend(*own),
        own_(std::move(own)),
        parent_(std::move(parent)),
        first_serial_(first_serial) {}

  Status read(SegmentId segment, uint64_t offset, std::span<char> into) override {
    if (!is_inherited(segment)) return inner().read(segment, offset, into);
    if (parent_ == nullptr) return damaged("block: it was in the clone's parent");
    return parent_->named(parent_->read(segment, offset, into));
  }

  void report(Stats& stats) override {
    inner().report(stats);
    Stats inherited;
    if (parent_ != nullptr) parent_->report(inherited);
    for (const char* name : {"backend.reads", "backend.read_bytes", "bucket.gets"}) {
      if (inherited.contains(name)) stats[name] += inherited[name];
    }
  }

 private:
  // A search of a file's slots gives no serial.
  bool is_inherited(SegmentId segment) const {
    return segment.serial != 0 && segment.serial < first_serial_;
  }

  const std::unique_ptr<Backend> own_;
  const std::unique_ptr<Backend> parent_;
  const uint64_t first_serial_;
};

Result<bool> has_usage_record(Backend& backend, const Pointer& root, Key key) {
  const Leaf leaf = TRY(find_leaf(root, key, [&](const Pointer& node) {
    return read_node(backend, node, BlockKind::kUsageNode);
  }));
  if (leaf.damage) return *leaf.damage;
  if (leaf.node == nullptr) return false;
  const size_t index = leaf.node->lower_bound(key);
  return index < leaf.node->size() && leaf.node->key(index) == key;
}

}  // namespace

std::unique_ptr<Backend> with_parent(std::unique_ptr<Backend> clone,
                                     std::unique_ptr<Backend> parent, uint64_t first_serial) {
  return std::make_unique<CloneBackend>(std::move(clone), std::move(parent), first_serial);
}

Result<bool> has_pin(Backend& backend, uint64_t id) {
  const auto read_root = [&]() -> Result<Pointer> {
    return TRY(decode_superblock(TRY(backend.read_superblock()))).checkpoint.usage_table;
  };
  for (Pointer root = TRY(read_root());;) {
    Result<bool> found = has_usage_record(backend, root, pin_key(id));
    if (found.ok()) return found;
    // A writer may have replaced the table meanwhile.
    const Pointer failed = std::exchange(root, TRY(read_root()));
    if (failed == root) return found;
  }
}

uint64_t state_digest(const Superblock& superblock) {
  const std::array<uint64_t, 4> parts{raw(superblock.checkpoint.generation),
                                      superblock.checkpoint.tree.checksum, superblock.log.end,
                                      superblock.log.last.checksum};
  return checksum({reinterpret_cast<const char*>(parts.data()), sizeof parts}) | 1;
}

}  // namespace bigdir
