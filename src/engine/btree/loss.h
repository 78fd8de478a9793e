#pragma once

#include <optional>
#include <string>

#include "engine/segment/key.h"
#include "engine/segment/pointer.h"

namespace bigdir {

// Stands in a node for a child that could not be read when a change had to pass through it. The
// records from its key up to `end` are lost, which is not the same as absent: reading one fails.
// Later changes cut a mark into pieces, and erasing its range removes it.
struct LossMark {
  Pointer node;  // The damaged one, whose blocks stay where `salvage` can find them.
  uint8_t level = 0;
  Key end;

  // As the level of a damaged root.
  static constexpr uint8_t kUnknownLevel = 255;

  // Nothing if the value is no mark.
  static std::optional<LossMark> decode(std::string_view value);
  std::string encode() const;
  Error error() const;
};

}  // namespace bigdir
