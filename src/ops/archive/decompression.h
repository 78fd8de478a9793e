#pragma once

#include <memory>
#include <vector>

#include "ops/archive/byte_source.h"

namespace bigdir::ops {

// Decompresses a source through any number of layers, including none. A layer that is truncated or
// fails its checksum gives Error::kDamage.
class Decompression {
 public:
  // `input` must outlive the result.
  static Result<Decompression> open(ByteSource& input);

  ByteSource& plain() const { return *layers_.back(); }
  bool is_needed() const { return layers_.size() > 1; }
  // Drains every layer, to reach the checksum at its end. `plain` is unusable afterwards.
  Status verify() const;

 private:
  // Each reads the one before it. The last is a passthrough.
  std::vector<std::unique_ptr<ByteSource>> layers_;
};

}  // namespace bigdir::ops
