#pragma once

#include <memory>
#include <vector>

#include "ops/archive/byte_source.h"

namespace bigdir::ops {

// Undoes whatever compression a source has, in as many layers as it has. A layer that is cut short
// or fails its checksum gives Error::damage.
class Decompression {
 public:
  // `input` must outlive the result.
  static Result<Decompression> open(ByteSource& input);

  ByteSource& plain() const { return *layers_.back(); }
  bool is_needed() const { return layers_.size() > 1; }
  // Reads on to the checksums, which follow all that they cover. `plain` is of no use afterwards.
  Status verify() const;

 private:
  // Each reads the one before it. The last found nothing to undo.
  std::vector<std::unique_ptr<ByteSource>> layers_;
};

}  // namespace bigdir::ops
