#pragma once

#include "engine/backend/forwarding_backend.h"

namespace bigdir {

// Shows the state that another opening saw, or that a writer holds.
class FixedStateBackend final : public ForwardingBackend {
 public:
  FixedStateBackend(std::unique_ptr<Backend> stored, std::string superblock)
      : ForwardingBackend(*stored),
        stored_(std::move(stored)),
        superblock_(std::move(superblock)) {}

  Result<std::string> read_superblock() override { return superblock_; }

 private:
  const std::unique_ptr<Backend> stored_;
  const std::string superblock_;
};

}  // namespace bigdir
