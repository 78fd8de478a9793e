#pragma once

#include "engine/checkpointer.h"

namespace bigdir {

// Sees to it that each node has two good copies. One that lacks a copy is written anew, elsewhere:
// no synced sector is ever written again.
class Mender {
 public:
  Mender(EngineContext& context, SlotPool& slots, Checkpointer& checkpointer)
      : context_(context), slots_(slots), checkpointer_(checkpointer) {}

  // Mends the nodes that readers have found damaged, or else gives a twin to some of those that a
  // bucket or format 1 stored once. False if there was nothing to do.
  Result<bool> mend_some() REQUIRES(checkpointer_.mutex);
  // Reads both copies of every node, the snapshots' too, beside other work. Returns how many it
  // mended.
  Result<uint64_t> mend_all() EXCLUDES(checkpointer_.mutex);

  uint64_t mended_nodes() const { return mended_nodes_; }

 private:
  // ENOSPC if there is no room for it.
  Status rewrite(const std::vector<WeakNode>& nodes) REQUIRES(checkpointer_.mutex);
  Result<bool> add_twins() REQUIRES(checkpointer_.mutex);
  size_t nodes_per_round() const;

  EngineContext& context_;
  SlotPool& slots_;
  Checkpointer& checkpointer_;
  // Below this key the present tree has its twins. Nothing, once this mount has given up.
  std::optional<Key> twinned_below_ GUARDED_BY(checkpointer_.mutex) = Key{};
  std::atomic<uint64_t> mended_nodes_ = 0;
};

}  // namespace bigdir
